"""Brings the cached prices up to date, without letting a slow or failing price service hold anything up."""

import threading
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nodemanager.cloud.catalog.cache import CacheError, read_prices, write_prices
from nodemanager.cloud.catalog.price_book import Market, PriceBook
from nodemanager.model.cloud import CloudError
from nodemanager.model.prices import Quotes
from nodemanager.model.quantities import format_seconds

if TYPE_CHECKING:
    from nodemanager.cloud.ec2.session import AwsSession

_SOURCES = {Market.ON_DEMAND: "the Pricing API", Market.SPOT: "EC2's spot price history"}


class PriceLookup:
    """Each call has a thread, as botocore can't be told to give up early. A late answer still reaches the cache."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._problems: dict[object, str] = {}  # one for each market, and one for the cache
        try:
            self._book = read_prices(path)
        except CacheError as error:
            self._book, self._problems[path] = PriceBook(), str(error)

    def refresh(self, session: "AwsSession", wanted: Mapping[Market, Collection[str]], patience: float) -> None:
        from nodemanager.cloud.catalog.price_calls import NAMES_PER_CALL  # offline commands are spared boto3

        calls = {}
        for market, names in wanted.items():
            due = self._book.due(market, names, time.time())
            for start in range(0, len(due), NAMES_PER_CALL):
                arguments = (session, market, due[start : start + NAMES_PER_CALL])
                calls[threading.Thread(target=self._ask, args=arguments, name="prices", daemon=True)] = market
        deadline = time.monotonic() + patience
        for thread in calls:
            thread.start()
        for thread, market in calls.items():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self._note(market, f"{_SOURCES[market]} did not answer within {format_seconds(patience)}")

    def quotes(self, zones: Collection[str], *, online: bool) -> Quotes:
        with self._lock:
            book, problems = self._book, tuple(sorted(self._problems.values()))
        now = time.time() if online else None
        return Quotes(book.quotes(Market.ON_DEMAND, zones, now), book.quotes(Market.SPOT, zones, now), problems)

    def _ask(self, session: "AwsSession", market: Market, names: Sequence[str]) -> None:
        from nodemanager.cloud.catalog.price_calls import ask_on_demand, ask_spot

        asked_at = time.time()
        try:
            answer = (ask_spot if market is Market.SPOT else ask_on_demand)(session, names)
            with self._lock:
                self._book = self._book.with_answer(market, names, answer, asked_at)
                write_prices(self._path, self._book)
                self._problems.pop(self._path, None)
        except CloudError as error:
            self._note(market, f"{_SOURCES[market]} gave no prices ({error})")
        except CacheError as error:
            self._note(self._path, str(error))

    def _note(self, subject: object, problem: str) -> None:
        with self._lock:
            self._problems[subject] = problem
