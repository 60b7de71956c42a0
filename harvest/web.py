"""HTTP for every service, yt-dlp included: paced, retried, resumed, bounded, and kept off private addresses."""

import contextlib
import email.utils
import functools
import http.cookiejar
import importlib.metadata
import io
import json
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any

import httpx
import protego

from ..corpus.settings import Source
from . import addresses
from .addresses import host_of, origin_of, suffix_of, without_secrets
from .failures import TEMPORARY, TOO_SLOW, UNAVAILABLE, Failure
from .items import amount
from .pacing import LONGEST_WAIT, Pace, Pacer, pace_of

AGENT = "voxmine"
LARGEST_DOCUMENT = 64_000_000  # bytes of a feed, a page or an answer
_TRIES, _FIRST_WAIT, _REDIRECTS = 8, 0.2, 10
_BUSY = {408, 425, 429, *range(500, 600)} - {501, 505}
# Bytes a second, once the time-out has passed. A stream of unknown length that is this slow is being played live.
_SLOWEST, _SLOWEST_ENDLESS = 1_000, 50_000
_PEEK = 4096
_TAG_ATTRIBUTE = re.compile(r"""\b(name|content)\s*=\s*("[^"]*"|'[^']*'|[\w-]+)""")

Accept = Callable[[httpx.Response], Any]


@dataclass(frozen=True)
class Body:
    """Where an answer goes. Of one that `peek` chooses, only the beginning is read.

    `limit` is in bytes, and `endless` a lower one for an answer that does not state its length.
    """

    file: IO[bytes]
    limit: float = LARGEST_DOCUMENT
    peek: Callable[[httpx.Response], bool] = lambda _: False
    endless: float | None = None

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


@dataclass
class Web:
    """A chain of requests for one source. `inside` holds until one of them reaches a public address.

    Only while it holds may a private address be reached, so no public host can lead to one.
    """

    source: Source
    pacer: Pacer
    inside: bool
    _robots: dict[str, protego.Protego | Failure] = field(default_factory=dict)
    _locks: dict[str, threading.Lock] = field(default_factory=dict)

    def branch(self, inside: bool | None = None) -> "Web":
        return replace(self, inside=self.inside if inside is None else inside)

    def pace(self, url: str) -> Pace:
        robots = self._robots.get(origin_of(url, ""))
        asked = robots.crawl_delay(AGENT) if isinstance(robots, protego.Protego) else None
        interval = max(1 / self.source.pace if self.source.pace else 0, min(asked or 0, LONGEST_WAIT))
        return pace_of(url, interval=interval, at_once=self.source.connections)

    def read(self, url: str, params: Mapping[str, Any] | None = None) -> tuple[bytes, httpx.Response]:
        """A document, and the answer that it came in."""
        response = self.send(request_for(url, params), body := Body(io.BytesIO()), accept=successful)
        return body.read(), response

    def json(self, url: str, params: Mapping[str, Any] | None = None, check: Callable[..., None] | None = None) -> Any:
        """`check(answer, response)` sees JSON of any status, and raises `Failure` for the service's own errors."""

        def accept(response: httpx.Response) -> Any:
            try:
                answer = json.loads(body.read())
            except ValueError:
                successful(response)
                raise Failure(UNAVAILABLE, f"{without_secrets(url)} did not answer in JSON") from None
            check(answer, response) if check else successful(response)
            return answer

        return self.send(request_for(url, params), body := Body(io.BytesIO()), accept=accept)

    def obey_robots(self, url: str) -> None:
        """For links that were found, on hosts that have no API of their own."""
        if not (origin := origin_of(url, "")):
            return
        with self._locks.setdefault(origin, threading.Lock()):
            if origin not in self._robots:
                self._robots[origin] = self._read_robots(origin)
        if isinstance(robots := self._robots[origin], Failure):
            raise Failure(robots.reason, f"robots.txt: {robots.detail}")
        if not robots.can_fetch(url, AGENT):
            raise Failure("opted out", f"the robots.txt of {host_of(url)} forbids it")

    def _read_robots(self, origin: str) -> protego.Protego | Failure:
        body = Body(io.BytesIO(), peek=lambda response: not media_type(response).startswith("text/"))
        try:
            found = self.branch().send(request_for(f"{origin}/robots.txt"), body).is_success
        except Failure as failure:
            if failure.reason in TEMPORARY:
                return failure
            found = False
        return protego.Protego.parse(body.read()[:500_000].decode("utf-8-sig", "replace") * found)

    def send(
        self, request: httpx.Request, body: Body, *, accept: Accept = lambda r: r, cookies: httpx.Cookies | None = None
    ) -> Any:
        """`accept(response)`, once the answer is in `body`. It may raise a `Failure` that asks for another try."""
        tries, inside, transfer = 0, self.inside, _Transfer(body, self.source.timeout)
        while True:
            self.inside, before = inside, transfer.furthest
            try:
                return self._follow(request, transfer, accept, cookies)
            except Failure as failure:
                if failure.reason != UNAVAILABLE:
                    raise
                advanced = transfer.validator and transfer.furthest > before + 16 * _PEEK
                tries += 0 if advanced else 2 if failure.down else 1
                if tries >= _TRIES:
                    self.pacer.gave_up(self.pace(str(request.url)), failure)
                    raise
                self.pacer.sleep(_FIRST_WAIT * 1.7**tries * random.uniform(0.3, 1))

    def _follow(self, request: httpx.Request, to: "_Transfer", accept: Accept, cookies: httpx.Cookies | None) -> Any:
        headers = httpx.Headers({"user-agent": _agent(self.source.contact), "accept-encoding": "gzip"})
        headers.update(request.headers)
        headers.update(to.resumption())
        request = httpx.Request(request.method, request.url, headers=headers, content=request.read())
        for _ in range(_REDIRECTS):
            pace = self.pace(str(request.url))
            if cookies is not None:
                cookies.set_cookie_header(request)
            with self._open(request, pace) as response:
                if cookies is not None:
                    cookies.extract_cookies(response)
                if response.status_code in _BUSY:
                    raise Failure(UNAVAILABLE, _status(response), retry_after(response, response.status_code == 429))
                if not response.next_request:
                    to.receive(response, lambda size: self.pacer.received(pace, size))  # noqa: B023
                    try:
                        return accept(response)
                    except Failure:
                        to.validator = None
                        raise
                request = response.next_request
        raise Failure("malformed", f"over {_REDIRECTS} redirects")

    @contextlib.contextmanager
    def _open(self, request: httpx.Request, pace: Pace) -> Iterator[httpx.Response]:
        host = request.url.raw_host.decode()
        if request.url.scheme not in ("http", "https") or not host:
            raise Failure("unsafe link", f"{without_secrets(str(request.url))[:200]} is not a web address")
        private = addresses.is_private(host)
        unsafe = Failure("unsafe link", f"a public host leads to {host}, which has a private address")
        if private and not self.inside:
            raise unsafe
        self.inside = private
        proxied = False

        def trace(event: str, info: dict[str, Any]) -> None:
            nonlocal proxied
            if event.endswith("connect_tcp.started"):
                proxied = info["host"] != host
            elif event.endswith("connect_tcp.complete") and not (private or proxied):
                # The name may have been pointed elsewhere since it was looked up.
                if not addresses.is_public((stream := info["return_value"]).get_extra_info("server_addr")[0]):
                    stream.close()
                    raise unsafe
            elif event.endswith("send_request_headers.complete"):
                sent()

        request.extensions = {"trace": trace, "timeout": httpx.Timeout(self.source.timeout).as_dict()}
        with self.pacer.request(pace) as sent:
            try:
                with contextlib.closing(_client().send(request, stream=True)) as response:
                    yield response
            except (httpx.ConnectError, httpx.TimeoutException, httpx.ProxyError) as error:
                raise Failure(UNAVAILABLE, f"no answer from {host}: {error or 'timed out'}", down=True) from None
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise Failure(UNAVAILABLE, f"the answer of {host} broke off: {error}") from None


class _Transfer:
    """One body, over as many answers as it takes. It resumes only where the server vouches that nothing changed."""

    def __init__(self, body: Body, grace: float) -> None:
        self.body, self.grace, self.furthest = body, grace, 0
        self.validator: str | None = None

    def resumption(self) -> dict[str, str]:
        if not (self.validator and self.body.file.tell()):
            return {}
        return {"range": f"bytes={self.body.file.tell()}-", "if-range": self.validator, "accept-encoding": "identity"}

    def receive(self, response: httpx.Response, received: Callable[[int], None]) -> None:
        file, headers, started = self.body.file, response.headers, time.monotonic()
        self._place(response)
        if (encoding := headers.get("content-encoding", "identity").lower()) not in ("identity", "gzip", "deflate", ""):
            raise Failure("malformed", f"it came in the encoding {encoding[:50]!r}, which was not asked for")
        peek, first, length = self.body.peek(response), file.tell(), amount(headers.get("content-length"))
        too_large = Failure("too large", f"over {self.body.limit / 1e6:,.0f} MB")
        if not peek and first + (length or 0) > self.body.limit:
            raise too_large
        for chunk in response.iter_bytes():
            if file.tell() + len(chunk) > self.body.limit:
                raise too_large
            if not length and file.tell() > (self.body.endless or self.body.limit):
                raise Failure("endless", "it goes on far past the length listed")
            file.write(chunk)
            self.furthest = max(self.furthest, file.tell())
            if peek and (file.tell() >= _PEEK or time.monotonic() > started + 1):
                return
            paced = time.monotonic()
            received(len(chunk))
            started += time.monotonic() - paced
            late = time.monotonic() - started - self.grace
            if late > 0 and file.tell() - first < (late + self.grace) * (_SLOWEST if length else _SLOWEST_ENDLESS):
                raise Failure(TOO_SLOW, f"only {file.tell() - first:,} bytes came in {late + self.grace:.0f} s")

    def _place(self, response: httpx.Response) -> None:
        """Go on where the last answer ended if this one does, and otherwise begin again."""
        headers, resuming = response.headers, bool(self.resumption())
        if resuming and response.status_code in (206, 416):
            follows = headers.get("content-range", "").startswith(f"bytes {self.body.file.tell()}-")
            if follows and _validator(response) in (None, self.validator):
                return
            self.validator = None
            raise Failure(UNAVAILABLE, "it could not be resumed")
        self.body.file.seek(0)
        self.body.file.truncate()
        plain = response.status_code == 200 and response.request.method == "GET" and "content-encoding" not in headers
        self.validator = _validator(response) if plain else None


def _validator(response: httpx.Response) -> str | None:
    tag = response.headers.get("etag", "W/")
    return response.headers.get("last-modified") if tag.startswith("W/") else tag


def request_for(url: str, params: Mapping[str, Any] | None = None, **options: Any) -> httpx.Request:
    try:
        return httpx.Request(options.pop("method", "GET"), url, params=params, **options)
    except (httpx.InvalidURL, ValueError) as error:
        raise Failure("malformed", f"{without_secrets(url)[:200]!r} is no URL: {error}") from None


def successful(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise Failure("forbidden" if response.status_code in (401, 403, 451) else "not found", _status(response))
    return response


def retry_after(response: httpx.Response, otherwise: float) -> float:
    """In seconds. A date is taken against the server's own clock."""
    text = response.headers.get("retry-after", "")
    if when := email.utils.parsedate_tz(text):
        now = email.utils.parsedate_tz(response.headers.get("date", ""))
        return max(email.utils.mktime_tz(when) - (email.utils.mktime_tz(now) if now else time.time()), 0)
    return amount(text) or (0 if text.strip() == "0" else otherwise)


def opt_out(response: httpx.Response, page: bytes = b"") -> str | None:
    """How an answer's headers, or a page's `meta` tags, reserve it from mining or from training models."""
    said = [(name, value.lower()) for name, value in response.headers.multi_items()]
    for tag in re.findall(r"<meta\s[^<>]*>", page[:200_000].decode(errors="replace").lower()):
        pairs = {key: value.strip("\"'") for key, value in _TAG_ATTRIBUTE.findall(tag)}
        said.append((pairs.get("name", ""), pairs.get("content", "")))
    for name, value in said:
        for_another = re.match(rf"(?!{AGENT}|max-|unavailable_after)[\w-]+:", value)
        if name in ("x-robots-tag", "robots", AGENT) and not for_another and re.search(r"\bno(audio)?ai\b", value):
            return f"{name} says noai"
        if name == "tdm-reservation" and value.strip() == "1":
            return "its rights to text and data mining are reserved"
    return None


def media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).lower()


def is_media(response: httpx.Response) -> bool:
    kind = media_type(response)
    if re.search("mpegurl|scpls|xml|json|^text/", kind):
        return False
    return kind.startswith(("audio/", "video/", "application/ogg")) or suffix_of(str(response.url)) is not None


def _status(response: httpx.Response) -> str:
    return f"{response.url.host} answered {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"


@functools.cache
def _agent(contact: str | None) -> str:
    version = importlib.metadata.version("voxmine")
    return f"{AGENT}/{version} " + (f"({contact}) " if contact else "") + f"httpx/{httpx.__version__}"


@functools.cache
def _client() -> httpx.Client:
    """It keeps connections and no cookies."""
    jar = http.cookiejar.CookieJar(http.cookiejar.DefaultCookiePolicy(allowed_domains=[]))
    return httpx.Client(cookies=jar, limits=httpx.Limits(max_connections=None, max_keepalive_connections=64))
