"""Keeps a time limit from destroying results that a client is there to fetch.

A request's files go when its time is up. So shortly before that the client asks for spare time, stops the command
at the original limit, and uses the spare time to download. If the client dies, the spare time is all that is lost.
"""

from nodemanager.cli.output import Json
from nodemanager.cli.wording import epoch

SPARE_SECONDS = 600

_MARGIN_SECONDS = 120
_PRECISION_SECONDS = 1  # of a document's times


class SpareTime:
    def __init__(self) -> None:
        self._asked_limit: float | None = None

    def limit_to_ask(self, request: Json, now: float, *, has_finished: bool) -> float | None:
        """Return a longer time limit if one is needed now. A running command gets just one; a download gets more."""
        if not request["expires_at"] or (self._is_granted(request) and not has_finished):
            return None
        if epoch(request["expires_at"]) - now > min(_MARGIN_SECONDS, request["time_limit"] * 0.75):
            return None
        # After a daemon's absence, a request's grace may reach past its limit.
        lasts = max(request["time_limit"], epoch(request["expires_at"]) - epoch(request["ready_at"]))
        self._asked_limit = lasts + SPARE_SECONDS
        return self._asked_limit

    def is_in_use(self, request: Json, now: float) -> bool:
        """Whether the command's own time is up. What the user has added with `extend` is the command's."""
        return self._is_granted(request) and now > epoch(request["expires_at"]) - SPARE_SECONDS + _PRECISION_SECONDS

    def _is_granted(self, request: Json) -> bool:
        return self._asked_limit is not None and request["time_limit"] >= self._asked_limit
