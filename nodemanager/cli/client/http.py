"""Calls the daemon's HTTP API, and says in plain words why a call failed."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.output import Json, warn
from nodemanager.model.addresses import is_loopback

_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 60
_DATE_PRECISION_SECONDS = 5
_BAD_INPUT = {400, 413, 422}
_PASSING = {502, 503, 504}


class UnavailableError(CommandError):
    """The daemon did not answer, or can't for now. A later try may work."""

    def __init__(self, message: str, *, may_have_acted: bool = True) -> None:
        super().__init__(message)
        self.may_have_acted = may_have_acted


class ConflictError(CommandError):
    """What was asked for contradicts what the daemon has."""


class NotVisibleError(CommandError):
    """There is no such thing, or the caller may not see it."""


class Client:
    def __init__(
        self, url: str, *, token: str | None = None, ca_cert: Path | None = None, is_default: bool = False
    ) -> None:
        host = _host_of(url)
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("NODEMANAGER_TOKEN must be one line of ASCII text")
        if ca_cert and not ca_cert.exists():
            raise InputError(f"the CA certificate {ca_cert} does not exist")
        self.url = url.rstrip("/")
        self._is_default = is_default
        self._token = token
        self._verify = str(ca_cert) if ca_cert else True
        self._use_proxies = not is_loopback(host)
        self._clock_lead = 0.0

    def now(self) -> float:
        """Return the time by the daemon's clock, which is the one that time limits go by."""
        return time.time() + self._clock_lead

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, Any] | None = None,
        wait_seconds: float = _ANSWER_SECONDS,
    ) -> Json:
        return self._answer(self._send(method, path, body, query, wait_seconds))

    def create(self, method: str, path: str, body: object) -> tuple[Json, bool]:
        """Make a call that is safe to repeat, and also say whether it was this one that made something."""
        response = self._send(method, path, body, None)
        return self._answer(response), response.status_code == HTTPStatus.CREATED

    def change(self, method: str, path: str, body: object, unconfirmed: Callable[[Json], str]) -> Json:
        """Make a change that a node must hear of. Warns with `unconfirmed` if it is stored, but the node has not."""
        response = self._send(method, path, body, None)
        answer = self._answer(response)
        if response.status_code == HTTPStatus.ACCEPTED:
            warn(unconfirmed(answer))
        return answer

    def _answer(self, response: requests.Response) -> Json:
        with suppress(ValueError):
            lead = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() - time.time()
            self._clock_lead = lead if abs(lead) > _DATE_PRECISION_SECONDS else 0.0
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if response.status_code >= 300 or not isinstance(answer, dict):
            raise self._refusal(response.status_code, answer)
        return answer

    def get(self, path: str, **query: Any) -> Json:
        return self.call("GET", path, query=query)

    def listing(self, name: str, **query: Any) -> Iterator[Json]:
        """Every item of `/v1/<name>`, page after page."""
        while True:
            page = self.get(f"/v1/{name}", **query)
            yield from page[name]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, Any] | None,
        wait_seconds: float = _ANSWER_SECONDS,
    ) -> requests.Response:
        try:
            with requests.Session() as session:
                session.trust_env = self._use_proxies
                return session.request(
                    method,
                    self.url + path,
                    json=body,
                    params=query,
                    auth=self._authorize,
                    verify=self._verify,
                    timeout=(_CONNECT_SECONDS, wait_seconds),
                    allow_redirects=False,
                )
        except requests.exceptions.SSLError as error:
            raise CommandError(
                f"no trusted connection to {self.url}: {_root_cause(error)}; "
                "--url must have the name on the daemon's certificate, and a private certificate needs --ca-cert"
            ) from None
        except requests.RequestException as error:
            hint = " (the default address, as no --url or -c was given)" if self._is_default else ""
            raise UnavailableError(
                f"no answer from the daemon at {self.url}{hint}: {_root_cause(error)}",
                may_have_acted=not isinstance(_innermost(error), ConnectionRefusedError | socket.gaierror),
            ) from None

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Add the token to a request. It is given as `auth`, as a ~/.netrc entry would replace a plain header."""
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, status: int, answer: object) -> CommandError:
        detail = answer.get("detail") if isinstance(answer, dict) else None
        if not isinstance(detail, str):
            kind = UnavailableError if status in _PASSING else CommandError
            return kind(f"{self.url} answered with HTTP {status}, and not as a nodemanager daemon does")
        if status == 401:
            hint = "check NODEMANAGER_TOKEN" if self._token else "put yours in NODEMANAGER_TOKEN"
            return CommandError(f"{detail.rstrip('.')}; {hint}")
        if status in _PASSING:
            return UnavailableError(detail)
        if status in _BAD_INPUT:
            return InputError(detail)
        if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return NotVisibleError(detail)
        return ConflictError(detail) if status == HTTPStatus.CONFLICT else CommandError(detail)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return parts.hostname
    except ValueError:
        pass
    # The URL is not repeated, as it may hold a password.
    raise InputError("the daemon's URL must look like http://127.0.0.1:8989 or https://head.example.org:8989")


def _innermost(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _root_cause(error: BaseException) -> str:
    """Find the message, such as `Connection refused`, under the pools and retries that wrap it."""
    error = _innermost(error)
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
