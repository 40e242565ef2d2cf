"""This machine's end of the tunnels."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from nodemanager.actors.tunnels import openssh
from nodemanager.actors.tunnels.processes import Watchdog
from nodemanager.model.nodes import Node
from nodemanager.ssh import known_hosts


class Endpoint:
    """The socket that tunnels lead to, a private folder for the files that ssh reads, and their watchdog."""

    def __init__(self, local_socket: Path, private_key: bytes) -> None:
        self._private_key = private_key
        self._socket = local_socket
        with ExitStack() as stack:
            # Not in state_dir or TMPDIR: ssh gives meanings to "%", "$" and spaces in a path.
            self._folder = Path(stack.enter_context(TemporaryDirectory(prefix="nodemanager-ssh-", dir="/tmp")))
            self.watchdog = Watchdog(self._folder, local_socket)
            stack.callback(self.watchdog.stop)
            self.close = stack.pop_all().close

    @property
    def is_whole(self) -> bool:
        return self.watchdog.alive and self._folder.exists()

    def command_for(self, node: Node, route: openssh.Route) -> list[str]:
        """Write the files that a tunnel needs, which a cleaner of /tmp may have removed, and return its command."""
        key_file, known_hosts_file = self._folder / "key", self._known_hosts_file(node)
        if not key_file.exists() or key_file.read_bytes() != self._private_key:
            key_file.touch(mode=0o600)
            key_file.write_bytes(self._private_key)
        known_hosts_file.write_text(known_hosts(node.host_keys))
        return openssh.tunnel_command(route, key_file, known_hosts_file, self._socket)

    def forget(self, node: Node) -> None:
        self._known_hosts_file(node).unlink(missing_ok=True)

    def _known_hosts_file(self, node: Node) -> Path:
        return self._folder / f"{node.id}.known_hosts"
