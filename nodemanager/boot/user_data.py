"""Writes the script that a node runs at its first boot: the files of `scripts/boot/`, and this launch's settings."""

import gzip
import re
import shlex
from functools import cache
from importlib.resources import files

from nodemanager.boot.slurm_files import slurm_file
from nodemanager.model.devices import slot_of
from nodemanager.model.joining import COMMON_FEATURE, HOOKS, HOOKS_DIR, pool_feature
from nodemanager.model.quantities import GIB
from nodemanager.model.reports import CHECK_IN_SECONDS, CONSOLE_MARKER, REPORT_PATH, REQUESTS_FOLDER
from nodemanager.model.settings import Settings
from nodemanager.model.sizes import Shape

MAX_USER_DATA_BYTES = 16_384

_SCRIPTS = ("common.sh", "disks.sh", "scratch.sh", "report.sh", "node.sh")
_UNITS = ("nodemanager-scratch.service", "nodemanager-report.service")
_SLURM_ONLY = re.compile(r"(?m)^(.*) # Slurm only\n")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), 127)} | {10: r"\n", ord("\\"): r"\\", ord("'"): r"\'"}


class UserDataTooLargeError(ValueError):
    """The cloud would refuse this user data, even compressed."""


def write_user_data(shape: Shape, settings: Settings, token: str) -> bytes:
    """The same arguments give the same bytes, as a repeated launch call must."""
    script = render_script(shape, settings, token).encode()
    if len(script) <= MAX_USER_DATA_BYTES:
        return script
    packed = gzip.compress(script, mtime=0)
    if len(packed) > MAX_USER_DATA_BYTES:
        raise UserDataTooLargeError(
            f"the user data for {shape.size} is {len(packed):,} bytes when compressed, and EC2 takes "
            f"{MAX_USER_DATA_BYTES:,}; shorten before_script or after_script, or have them fetch the rest"
        )
    return packed


def render_script(shape: Shape, settings: Settings, token: str) -> str:
    variables = _variables(shape, settings, token) | _slurm_variables(shape, settings)
    assignments = "".join(f"{name}={_quote(value)}\n" for name, value in variables.items())
    return "".join(
        [
            "#!/bin/bash\n",
            _read("install.sh"),
            _put("put_script", "settings.sh", assignments),
            *(_put("put_script", name, _script_for(shape, name)) for name in _SCRIPTS),
            *(_put("put_unit", name, _read(name)) for name in _UNITS),
            *(_slurm_files(settings) if shape.pool else ()),
            "start_node\n",
        ]
    )


def _variables(shape: Shape, settings: Settings, token: str) -> dict[str, object]:
    scratch, api = settings.scratch, settings.api
    return {
        "NODEMANAGER_SCRATCH_BYTES": shape.scratch_bytes,
        "NODEMANAGER_REPORT_URL": api.node_url + REPORT_PATH if api.node_url else "",
        "NODEMANAGER_REPORT_TOKEN": token,
        "NODEMANAGER_SIZE": shape.size,
        "NODEMANAGER_MOUNT_POINT": scratch.mount_point,
        "FILESYSTEM": scratch.filesystem,
        "RESERVE_BYTES": scratch.reserve_bytes,
        "BIND_PATHS": scratch.bind,
        "NVME_STORAGE_COUNT": shape.storage.count if shape.storage.nvme else 0,
        "STORAGE_SLOTS": tuple(slot_of(device) for device in shape.storage_devices),
        "VOLUME_SLOTS": tuple(slot_of(volume.device) for volume in shape.volumes),
        "VOLUME_BYTES": tuple(volume.size_gib * GIB for volume in shape.volumes),
        # Half of the daemon's patience, so that it hears which disk never came.
        "DISK_WAIT_SECONDS": int(settings.daemon.boot_timeout / 2),
        "CHECK_IN_SECONDS": CHECK_IN_SECONDS,
        "CONSOLE_MARKER": CONSOLE_MARKER,
        "REQUESTS_FOLDER": REQUESTS_FOLDER,
        "REPORT_CA": api.node_ca or "",
        "BEFORE_SCRIPT": scratch.before_script or "",
        "AFTER_SCRIPT": scratch.after_script or "",
    }


def _slurm_variables(shape: Shape, settings: Settings) -> dict[str, object]:
    if shape.pool is None:
        return {}
    return {
        "NODEMANAGER_CORES": shape.cores,
        "NODEMANAGER_RAM_BYTES": shape.ram_bytes,
        "NODEMANAGER_GPUS": shape.gpus,
        "NODEMANAGER_SLURM_FEATURES": f"{COMMON_FEATURE},{shape.instance_type},{pool_feature(shape.pool)}",
        "NODEMANAGER_SLURM_CONTROLLER": settings.scheduler.controller or "",
    }


def _slurm_files(settings: Settings) -> list[str]:
    hooks = {f"{HOOKS_DIR}/{name}": _stripped(slurm_file(name, settings)) for name in HOOKS.values()}
    return [
        *(_put("put_script", name, _read(name)) for name in ("slurm.sh", "slurm-join.sh")),
        _put("put_unit", "nodemanager-slurmd.service", _read("nodemanager-slurmd.service")),
        *(_put("install -D -m 755 /dev/stdin", path, f"#!/bin/bash\n{text}") for path, text in hooks.items()),
    ]


def _quote(value: object) -> str:
    """Bash for this value, always on one line: no text can end the here-document or pass for another setting."""
    if isinstance(value, tuple):
        return f"({' '.join(map(_quote, value))})"
    text = str(value)
    if _CONTROL_CHARACTER.search(text):
        return f"$'{text.translate(_ESCAPES)}'"
    return shlex.quote(text) if text else ""


def _put(command: str, name: str, text: str) -> str:
    return f"{command} {name} <<'END_OF_FILE'\n{text}END_OF_FILE\n"


def _script_for(shape: Shape, name: str) -> str:
    """Without Slurm's lines, the script of a node in no partition is short enough to need no compressing."""
    return _SLURM_ONLY.sub(r"\1\n" if shape.pool else "", _read(name))


@cache
def _read(name: str) -> str:
    return _stripped(files("nodemanager.boot_scripts").joinpath(name).read_text("utf-8"))


def _stripped(text: str) -> str:
    """Without comments and indentation, which leaves more room for administrators' scripts."""
    lines = (line.strip() for line in text.splitlines())
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))
