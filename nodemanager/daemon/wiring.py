"""Wires the config, the cloud, the store, the actors and the API into one running daemon."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Self
from urllib.parse import urlsplit

from nodemanager.actors.config import ConfigWatcher, stamps_of
from nodemanager.actors.gc_tuning import favour_quick_answers
from nodemanager.actors.reloading import Reloader
from nodemanager.actors.system import RunningFleet
from nodemanager.actors.tunnels.key import TunnelKey
from nodemanager.api.server import ApiServer
from nodemanager.cloud.ec2.limits import EC2_LIMITS
from nodemanager.cloud.ec2.session import AwsSession
from nodemanager.config.diagnostics import ConfigError, Mistake
from nodemanager.config.load import PartlySoundError, read_config
from nodemanager.config.values import Config
from nodemanager.daemon.account_guard import AccountGuard, GuardedCloud
from nodemanager.fleet.engine import StoreError
from nodemanager.model.settings import Settings
from nodemanager.setup.load import Loaded, load_online
from nodemanager.store.sqlite import SqliteStore

log = logging.getLogger("nodemanager")

# How long callers are kept waiting at a start, so that an ordinary one is never shown as a problem.
FIRST_LISTING_SECONDS = 2.0

_STOP, _RELOAD = object(), object()


class StartError(Exception):
    """The daemon can't run here as things stand: its state or its port is not to be had."""


class Daemon:
    """Serves for the length of a `with` block. Leaving it stops no node.

    `adapt` changes the config at the start and after each rereading; a file that is adapted need not be ready to run.
    """

    url: str
    fleet: RunningFleet

    def __init__(
        self,
        config: Config,
        *,
        credentials: tuple[str, str] | None = None,
        adapt: Callable[[Config], Config] | None = None,
    ) -> None:
        self._adapt = adapt
        self._stamps = stamps_of(config.files)
        self._config = adapt(config) if adapt else config
        self._session = AwsSession(self._config.settings.cloud, credentials)
        self._orders: SimpleQueue[object] = SimpleQueue()  # the one queue that a signal handler may use

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._start(stack)
            except (StoreError, OSError) as error:
                raise StartError(str(error)) from None
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        log.info("Stopped. Nodes are left running.")

    def request_stop(self) -> None:
        self._orders.put(_STOP)

    def request_reload(self) -> None:
        self._orders.put(_RELOAD)

    def wait(self, meanwhile: Callable[[Self], None] = lambda _: None) -> str | None:
        """Block until asked to stop, or return why the daemon can't go on. `meanwhile` is called every second."""
        while self._api.alive:
            meanwhile(self)
            try:
                order = self._orders.get(timeout=1)
            except Empty:
                continue
            if order is not _RELOAD:
                return None if order is _STOP else str(order)
            self._watcher.ask()
        return "the API server has stopped"

    def _start(self, stack: ExitStack) -> None:
        favour_quick_answers()
        settings = self._config.settings
        store = stack.enter_context(closing(SqliteStore(settings.daemon.state_dir)))
        cloud = settings.cloud
        place = {"cluster": cloud.cluster, "region": cloud.region, "endpoint": cloud.endpoint_url or "AWS"}
        store.check(place)  # before any call, which might go to the wrong place
        self._api = ApiServer(settings.api)
        stack.callback(self._api.stop)
        tunnel_socket = None
        with suppress(OSError):  # `status` says so, if nodes need it
            tunnel_socket = self._api.listen_for_tunnels()  # even with a node_url, which an edit may remove
        self._tunnel_key = TunnelKey(settings.daemon.state_dir)
        self._account_guard = AccountGuard(store, self._session, self._orders.put)
        loaded = self._load(self._config)
        store.bind(place)  # only now, so that a slip in a first config binds nothing
        for warning in loaded.warnings:
            log.warning("%s", warning)
        fleet = RunningFleet(
            loaded.setup, store, lambda: GuardedCloud(self._session, self._account_guard), self._orders.put
        )
        stack.callback(fleet.stop)
        reloader = Reloader(replace(loaded, config=self._config), self._reload, fleet.tell)
        fleet.config_warnings = reloader.warnings
        self.fleet = fleet
        self._watcher = ConfigWatcher(self._reread, self._stamps, reloader)
        fleet.watch_config(reloader)
        fleet.watch_config(self._watcher)
        _wait_for_first_listing(fleet)
        self._api.start(fleet)
        stack.callback(self._api.stop)  # first, so that calls in progress get their answers
        stack.callback(fleet.keep_tunnels(self._tunnel_key, tunnel_socket))
        self.url = self._api.url
        log.info("Serving cluster %s in %s at %s", cloud.cluster, cloud.region, self.url)
        if not settings.principals:
            log.info("There is no [Principal], so the API is open to every user of this machine.")

    def _reread(self) -> Config:
        config = read_config(self._config.path, to_run=self._adapt is None)
        config = self._adapt(config) if self._adapt else config
        fixed = _fixed_keys(self._config.settings)
        mistakes = [
            Mistake(
                config.path, config.line_of(section, key), f"{key} can't change while running", "restart the daemon"
            )
            for (section, key), value in _fixed_keys(config.settings).items()
            if value != fixed[section, key]
        ]
        if mistakes:
            raise PartlySoundError(mistakes, config.principals)
        return config

    def _reload(self, config: Config) -> Loaded:
        try:
            return replace(self._load(config), config=config)  # as it was read, to be compared with the next
        except StoreError as error:
            raise ConfigError([Mistake(config.path, None, str(error))]) from None

    def _load(self, config: Config) -> Loaded:
        loaded = load_online(_with_bound_port(config, self._api.port), self._session, self._account_guard.admit)
        tunnel_key = None if config.settings.api.node_url else self._tunnel_key.load()
        return replace(loaded, setup=replace(loaded.setup, limits=EC2_LIMITS, tunnel_key=tunnel_key))


def _wait_for_first_listing(fleet: RunningFleet) -> None:
    deadline = time.monotonic() + FIRST_LISTING_SECONDS
    while fleet.status().listed_at is None and time.monotonic() < deadline:
        time.sleep(0.01)


def _fixed_keys(settings: Settings) -> dict[tuple[str, str], object]:
    return {
        ("Daemon", "state_dir"): settings.daemon.state_dir,
        ("API", "listen"): (settings.api.host, settings.api.port),
        ("API", "tls_cert"): settings.api.tls_cert,
        ("API", "tls_key"): settings.api.tls_key,
        ("Cloud", "cluster"): settings.cloud.cluster,
        ("Cloud", "region"): settings.cloud.region,
        ("Cloud", "endpoint_url"): settings.cloud.endpoint_url,
    }


def _with_bound_port(config: Config, port: int) -> Config:
    """Put the port that was bound into a node_url with port 0."""
    api = config.settings.api
    if api.node_url is None or (url := urlsplit(api.node_url)).port != 0:
        return config
    node_url = url._replace(netloc=f"{url.netloc.rpartition(':')[0]}:{port}").geturl()
    return replace(config, settings=replace(config.settings, api=replace(api, node_url=node_url)))
