"""The one address that notes may go to, and calls to it. No message quotes a request, a reply or the key."""

import json
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address, ip_network
from queue import SimpleQueue
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies

import urllib3

from raysweep._util.log import log
from raysweep.models import patience
from raysweep.models.custom.protocol import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")
# Servers print 0.0.0.0 as their address, and it leads to this machine.
_NEAR = [*map(ip_network, ("127.0.0.0/8", "0.0.0.0/32", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))]
_NEAR += [ip_network("::1/128"), ip_network("fc00::/7")]
_BUSY, _MAY_PASS, _REJECTED = (429, 503), (408, 500, 502, 504), (400, 413, 422)
_TOO_LONG = re.compile(rb"(?i)context[ _](size|length|window)|too (long|large)|max\w* (model )?len|tokens` must be <")
_CONNECTING_SECONDS, _LONG_WAIT = 10, 30


class Rejected(ModelError):
    """The server will not take this request."""


class Broken(ModelError):
    """The server has failed at this request, each time."""


class TooLong(Rejected):
    """It refused the prompt for its length, or cut it."""


def is_near(address: str) -> bool:
    """Whether it is this machine's, or in a private range. A link-local one is neither."""
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return any(parsed in network for network in _NEAR)


def checked_url(url: str) -> str:
    """Without a route. It is stored, so it may hold no secret."""
    try:
        parts = urlsplit(url.strip())
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch(r"[\w.:\[\]@%-]+", parts.netloc, re.ASCII):
        raise ModelError("expected an address such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or {name for name, _ in parse_qsl(parts.query, True)} - {"api-version"}:
        raise ModelError(
            "the address may hold no password, and no query but api-version. Put a key in the environment variable "
            "RAYSWEEP_API_KEY"
        )
    path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/")) or "/v1"
    return parts._replace(path=path, fragment="").geturl()


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str
    allow_host: str | None = None
    api_key_env: str = "RAYSWEEP_API_KEY"
    environment_proxy: bool = False
    timeout: float = patience.TIME_LIMIT
    concurrency: int = 1

    @property
    def host(self) -> str:
        return str(urlsplit(self.url).hostname)

    def call(self, route: str, body: dict[str, Any] | None = None, *, at_first: bool = False) -> Any:
        """`at_first`, a server that is not there is not waited for."""
        parts, link = urlsplit(self.url), _link(self, os.getpid())
        url = parts._replace(path=f"{parts.path}/{route}").geturl()
        retries = _Retry(
            total=patience.RETRIES,
            connect=1 if at_first else None,
            other=0,
            allowed_methods=None,
            status_forcelist=(*_BUSY, *_MAY_PASS),
            raise_on_status=False,
        )
        options: dict[str, Any] = {"json": body, "headers": self._headers(), "retries": retries, "redirect": False}
        while True:
            started = time.monotonic()
            try:
                response = link.manager.request("POST" if body else "GET", url, **options)
            except urllib3.exceptions.HTTPError as error:
                raise ModelError(self._unanswered(getattr(error, "reason", error))) from None
            # If others got through meanwhile, this one has only been unlucky in its turns.
            if response.status not in _BUSY or link.last_answered < started:
                break
        if response.status != 200:
            raise self._refusal(response.status, response.data)
        link.last_answered = time.monotonic()
        link.tally.add(1)
        try:
            return json.loads(response.data)
        except ValueError:
            raise ModelError("the server's reply is not JSON. Is this the address of its API?") from None

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """They start in order, and come as they end, with their numbers. After a failure, those under way still come.

        A pool's threads would keep a stopped process alive until the server answered.
        """
        numbers, ended, failures = iter(range(len(items))), SimpleQueue[Any](), list[BaseException]()

        def worker() -> None:
            try:
                while not failures and (number := next(numbers, None)) is not None:
                    ended.put((number, work(items[number])))
            except BaseException as failure:
                failures.append(failure)
            ended.put(None)

        for _ in range(workers := min(self.concurrency, len(items))):
            threading.Thread(target=worker, daemon=True).start()
        try:
            for _ in range(workers):
                yield from iter(ended.get, None)
            if failures:
                raise failures[0]
        finally:
            failures.append(GeneratorExit())  # the workers start nothing more

    def _headers(self) -> dict[str, str]:
        if not (key := os.environ.get(self.api_key_env, "").strip()):
            return {}
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"the key in {self.api_key_env} has a character that no header can hold")
        return {"api-key": key} if urlsplit(self.url).query else {"Authorization": f"Bearer {key}"}

    def _unanswered(self, cause: object) -> str:
        if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
            return f"the server did not answer within {self.timeout:g} s. Raise `timeout`, or lower `concurrency`"
        if isinstance(cause, urllib3.exceptions.SSLError):
            return "the server does not speak TLS, or its certificate is not trusted. SSL_CERT_FILE names an authority"
        return f"the server could not be reached ({type(cause).__name__})"

    def _refusal(self, status: int, body: bytes) -> ModelError:
        if status == 413 or (status in _REJECTED and _TOO_LONG.search(body)):
            return TooLong("a prompt is too long for the server")
        if status in _REJECTED:
            cause = "its content filter stopped a prompt" if b"content_filter" in body else "its own log may say why"
            return Rejected(f"the server refused a request with status {status}: {cause}")
        ways = {
            **dict.fromkeys(range(300, 400), "No redirect is followed, so give the address that it leads to"),
            **dict.fromkeys((401, 403), f"Put its key in the environment variable {self.api_key_env}"),
            404: "Check `served_name`, and the address, which usually ends in /v1",
            **dict.fromkeys(_BUSY, "It stayed busy. Lower `concurrency`"),
        }
        kind = Broken if status == 500 else ModelError
        return kind(f"the server answered with status {status}. {ways.get(status, 'Its own log may say why')}")


class _Retry(urllib3.Retry):
    def get_backoff_time(self) -> float:
        return patience.pause(len(self.history))

    def is_exhausted(self) -> bool:
        timeouts = sum(isinstance(one.error, urllib3.exceptions.ReadTimeoutError) for one in self.history)
        return timeouts > patience.TIMEOUTS or super().is_exhausted()

    def parse_retry_after(self, retry_after: str) -> float:
        """Some servers give a fraction, which the standard does not allow."""
        seconds = 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            is_fraction = re.fullmatch(r"\s*\d+\.\d+\s*", retry_after)
            seconds = float(retry_after) if is_fraction else super().parse_retry_after(retry_after)
        if seconds > _LONG_WAIT:
            log.info(f"The server has asked for a wait of {seconds:,.0f} s.")
        return seconds


@dataclass
class _Link:
    manager: urllib3.PoolManager
    tally: patience.Tally
    last_answered: float = 0


@lru_cache(16)
def _link(endpoint: Endpoint, process: int) -> _Link:
    """One for each process. Its pool holds the cap on calls at once."""
    timeout = urllib3.Timeout(connect=_CONNECTING_SECONDS, read=endpoint.timeout)
    options: dict[str, Any] = {"maxsize": endpoint.concurrency, "block": True, "timeout": timeout}
    is_named = (endpoint.allow_host or "").strip("[]").lower() == endpoint.host
    if not is_named:
        _require_near(endpoint.host)
    if proxy := endpoint.environment_proxy and getproxies().get(urlsplit(endpoint.url).scheme):
        login = urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy).auth)
        return _Link(urllib3.ProxyManager(proxy, proxy_headers=login, **options), patience.Tally())
    manager = urllib3.PoolManager(**options)
    if not is_named:
        manager.pool_classes_by_scheme = {key: _guarded(pool) for key, pool in manager.pool_classes_by_scheme.items()}
    return _Link(manager, patience.Tally())


def _guarded(pool: Any) -> Any:
    """A name may lead elsewhere than when it was checked, so each connection is checked before it carries anything."""

    class Connection(pool.ConnectionCls):
        def connect(self) -> None:
            super().connect()
            _require_near(self.host, [self.sock.getpeername()[0]])

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


def _require_near(host: str, addresses: Sequence[str] = ()) -> None:
    try:
        addresses = addresses or [str(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        raise ModelError(f"the name {host} could not be resolved") from None
    if not all(map(is_near, addresses)):
        raise ModelError(
            f"{host} is neither this machine nor in a private range, so it is sent nothing. If patients' notes may go "
            f"there, set allow_host={host}"
        )
