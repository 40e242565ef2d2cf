"""Asks the cloud about what is to be imported. Its callers wait with a deadline, so a call that hangs holds only it."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from nodemanager.actors.base import Actor, Tick
from nodemanager.actors.metrics import INSPECT_IMPORT, Metrics
from nodemanager.cloud.interface import Cloud
from nodemanager.fleet.events import Refusal, RefusedError
from nodemanager.model.cloud import CloudError, CloudSnapshot, CloudVolume, Failure
from nodemanager.model.disks import Import


@dataclass(frozen=True, slots=True)
class Inspect:
    spec: Import
    answer: Future[CloudVolume | CloudSnapshot | None]


class Inspector(Actor):
    def __init__(
        self, on_death: Callable[[Actor, BaseException], None], connect: Callable[[], Cloud], metrics: Metrics
    ) -> None:
        super().__init__(on_death)
        self._connect = connect
        self._metrics = metrics
        self._cloud: Cloud | None = None  # most daemons import nothing

    def on_receive(self, message: Inspect | Tick) -> None:
        if isinstance(message, Tick) or not message.answer.set_running_or_notify_cancel():
            return
        spec, began, failure = message.spec, time.monotonic(), None
        try:
            message.answer.set_result(self._find(spec))
        except CloudError as error:
            failure = error.failure
            refusal = Refusal.INVALID if failure is Failure.INVALID else Refusal.UNAVAILABLE
            reason = f"The cloud would not describe {spec.volume_id or spec.snapshot_id} ({error})."
            if failure is Failure.DENIED:
                reason += f" Allow it with `nodemanager iam-policy --disk {spec.volume_id or spec.snapshot_id}`."
            message.answer.set_exception(RefusedError(refusal, reason))
        self._metrics.count_call(INSPECT_IMPORT, time.monotonic() - began, failure)

    def _find(self, spec: Import) -> CloudVolume | CloudSnapshot | None:
        self._cloud = cloud = self._cloud or self._connect()
        return cloud.find_volume(spec.volume_id) if spec.volume_id else cloud.find_snapshot(spec.snapshot_id or "")
