"""What all of our actors have in common."""

from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any

import pykka


class Actor(pykka.ThreadingActor):
    """pykka stops an actor that raises and tells nobody; this one says so."""

    use_daemon_thread = True  # a cloud call that hangs must not keep the process from ending

    def __init__(self, on_death: Callable[["Actor", BaseException], None]) -> None:
        super().__init__()
        self._on_death = on_death

    def on_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._on_death(self, exception_value or RuntimeError("unknown failure"))


def tell(actor: pykka.ActorRef[Any], message: object) -> None:
    """For a message that is of no use once the daemon is stopping."""
    with suppress(pykka.ActorDeadError):
        actor.tell(message)
