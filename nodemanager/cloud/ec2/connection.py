"""The connection under libcloud's driver: one signed POST for each request, and never a second try."""

import base64
import zlib
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, urlencode
from xml.etree.ElementTree import Element

import requests
import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials

from nodemanager.cloud.ec2.deadline import Deadline
from nodemanager.cloud.ec2.errors import aws_error, printable, unreadable_reply
from nodemanager.cloud.ec2.replies import API_VERSION, read_error, read_result
from nodemanager.cloud.ec2.session import AwsSession, Endpoint
from nodemanager.model.cloud import CloudError, Failure

MAX_REPLY_BYTES = 64 * 2**20  # a page of 1,000 instances is a few megabytes
_CHUNK_BYTES = 2**16
_MAX_SCRIPT_BYTES = 2**18


def new_http_pool() -> requests.Session:
    pool = requests.Session()
    pool.trust_env = False  # ~/.netrc would replace the signature; proxies come from the AwsSession
    return pool


class SignedConnection:
    """Stands in for libcloud's own connection, which signs with a retired scheme and static keys, puts user
    data in the URL, follows redirects, and retries if an environment variable says so."""

    def __init__(self, session: AwsSession, pool: requests.Session, deadline: Deadline) -> None:
        self._session = session
        self._pool = pool
        self._deadline = deadline

    def request(self, params: Mapping[str, str]) -> Element:
        endpoint = self._session.endpoint("ec2")
        credentials = self._session.frozen_credentials()
        try:
            status, body = self._post(endpoint, _signed(endpoint, credentials, params))
        except (requests.Timeout, urllib3.exceptions.ReadTimeoutError):
            raise self._deadline.error() from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            message = printable(
                f"The call to {endpoint.url} failed: {_root_cause(error)}", _secrets(credentials, params)
            )
            raise CloudError(Failure.UNKNOWN, "ConnectionFailed", message) from None
        if status != 200:
            code, message = read_error(body)
            raise aws_error(code, status, message, _secrets(credentials, params))
        return read_result(params["Action"], body)

    def _post(self, endpoint: Endpoint, request: AWSRequest) -> tuple[int, bytes]:
        with self._pool.post(
            endpoint.url,
            data=request.data,
            headers=dict(request.headers.items()),
            proxies=endpoint.proxies,
            verify=endpoint.ca_bundle or True,
            timeout=self._deadline.seconds_left(),
            allow_redirects=False,
            stream=True,
        ) as response:
            body = bytearray()
            while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True):
                self._deadline.seconds_left()
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise unreadable_reply(f"it is over {MAX_REPLY_BYTES // 2**20} MiB")
            return response.status_code, bytes(body)


def _signed(endpoint: Endpoint, credentials: ReadOnlyCredentials, params: Mapping[str, str]) -> AWSRequest:
    form = urlencode(sorted({**params, "Version": API_VERSION}.items()), quote_via=quote)
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8", "User-Agent": "nodemanager"}
    request = AWSRequest("POST", endpoint.url, headers, form.encode())
    SigV4Auth(credentials, "ec2", endpoint.region).add_auth(request)
    return request


def _root_cause(error: BaseException) -> str:
    """The operating system's few words, rather than the three layers of wrapping round them."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error) or type(error).__name__


def _secrets(credentials: ReadOnlyCredentials, params: Mapping[str, str]) -> list[str]:
    """What an error must not repeat, in each form that a server might echo it."""
    encoded = params.get("UserData", "")
    sent = [credentials.access_key, credentials.secret_key, credentials.token, params.get("ClientToken"), encoded]
    secrets = [form for secret in sent if secret for form in (secret, quote(secret, safe="", errors="replace"))]
    script = base64.b64decode(encoded)
    with suppress(zlib.error):  # it need not be gzipped
        script = zlib.decompressobj(wbits=31).decompress(script, _MAX_SCRIPT_BYTES)
    return [*secrets, script.decode(errors="replace")]
