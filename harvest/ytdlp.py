"""yt-dlp on our own HTTP, so that its requests keep the same pace and pass the same guards."""

import contextlib
import errno
import functools
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import httpx
import yt_dlp
from yt_dlp.networking import Request, RequestHandler, Response
from yt_dlp.networking.common import Features
from yt_dlp.networking.exceptions import HTTPError, RequestError
from yt_dlp.utils import GeoRestrictedError, UnsupportedError

from .failures import UNAVAILABLE, Failure
from .web import LARGEST_DOCUMENT, Body, Web, is_media, media_type, opt_out, request_for

log = logging.getLogger(__name__)

# Other protocols would be handed to programs that make requests of their own.
_OURS = "[protocol~='^(https?|m3u8_native|http_dash_segments)$']"
_OPTIONS = {
    "format": f"bestaudio{_OURS}/best[height<=?480]{_OURS}/best{_OURS}",
    "extract_flat": "in_playlist",
    "noplaylist": True,
    "getcomments": True,
    "ignore_no_formats_error": False,
    "skip_unavailable_fragments": False,
    "retries": 0,
    "fragment_retries": 0,
    "extractor_retries": 0,
    "fixup": "never",
    "ffmpeg_location": "/dev/null/none",
    "updatetime": False,
    "noprogress": True,
    "quiet": True,
    "color": "never",
    "js_runtimes": {"deno": {}, "node": {}},
    "extractor_args": {"youtube": {"max_comments": ["100"]}},
}


class _Messages:
    """Errors are raised as well, and only the want of a JavaScript runtime is worth a warning."""

    def debug(self, message: str) -> None:
        log.debug("yt-dlp: %s", message)

    error = debug

    def warning(self, message: str) -> None:
        _warn_of_javascript() if "JavaScript runtime" in message else self.debug(message)


@functools.cache
def _warn_of_javascript() -> None:
    log.warning("YouTube needs Deno or Node, or formats may be missing. To add one: pip install 'yt-dlp[deno]'.")


class _WebRH(RequestHandler):
    _SUPPORTED_URL_SCHEMES = ("http", "https")
    _SUPPORTED_PROXY_SCHEMES = None
    _SUPPORTED_FEATURES = (Features.NO_PROXY, Features.ALL_PROXY)

    def __init__(self, client: "Client", **options: Any) -> None:
        super().__init__(**options)
        self.client = client

    def _check_extensions(self, extensions: dict[str, Any]) -> None:
        for name in ("cookiejar", "timeout", "legacy_ssl", "keep_header_casing"):
            extensions.pop(name, None)

    def _send(self, request: Request) -> Response:
        try:
            response, body = self.client.answer(request, self._get_headers(request), self._get_cookiejar(request))
        except Failure as failure:
            self.client.failure = failure
            raise RequestError(str(failure)) from None
        # The body is whole and plain, however it was encoded or resumed.
        resumed = response.status_code == 206 and "Range" not in request.headers
        stale = ("content-encoding", "content-range") if resumed else ("content-encoding",)
        headers = {name: value for name, value in response.headers.items() if name not in stale}
        if request.method != "HEAD" and not body.peek(response):
            headers["content-length"] = str(body.file.tell())
        body.file.seek(0)
        answer = Response(body.file, str(response.url), headers, 200 if resumed else response.status_code)
        if not response.is_success:
            raise HTTPError(answer)
        return answer


class Client(yt_dlp.YoutubeDL):
    """For one task. Given a `folder` it downloads, at most `limit` bytes in all; otherwise it only peeks at media."""

    def __init__(self, web: Web, *, folder: str | None = None, limit: float = 0) -> None:
        self.web, self.folder, self.left = web, folder, limit
        self.failure: Failure | None = None
        self.on_a_page = False
        self._files = contextlib.ExitStack()
        places = {"paths": {"home": folder}, "outtmpl": "audio.%(ext)s"} if folder else {}
        super().__init__(_OPTIONS | places | {"logger": _Messages()}, auto_init=False)
        for extractor in extractors():
            self.add_info_extractor(extractor)

    def build_request_director(self, handlers: Any, preferences: Any = None) -> Any:
        return super().build_request_director([functools.partial(_WebRH, self)])

    def answer(self, request: Request, headers: dict[str, str], jar: Any) -> tuple[httpx.Response, Body]:
        file = self._files.enter_context(tempfile.SpooledTemporaryFile(1_000_000, dir=self.folder))  # noqa: SIM115
        whole = bool(self.folder) or "Range" in headers
        body = Body(file, self.left if self.folder else LARGEST_DOCUMENT, lambda r: not whole and is_media(r))
        data = request.data if isinstance(request.data, bytes | None) else b"".join(request.data)
        headers = {name: value for name, value in headers.items() if value != "identity" or self.folder}
        ours = request_for(request.url, method=request.method, headers=headers, content=data)
        response = self.web.send(ours, body, cookies=httpx.Cookies(jar))
        self.left -= max(file.tell(), 10_000)  # so that endless empty fragments end too
        page = body.read() if self.on_a_page and "html" in media_type(response) else b""
        if (self.folder or self.on_a_page) and (why := opt_out(response, page)):
            raise Failure("opted out", why)
        return response, body

    def close(self) -> None:
        self._files.close()
        super().close()

    @contextlib.contextmanager
    def explained(self, url: str) -> Iterator[None]:
        """Its errors as plain ones, which can be stored and sent."""
        try:
            yield
        except yt_dlp.utils.YoutubeDLError as error:
            for number in (errno.ENOSPC, errno.EDQUOT):  # it keeps no more of the cause than its words
                if os.strerror(number) in str(error):
                    raise OSError(number, os.strerror(number)) from None
            raise self.failure or self._failure(error, url) from None
        if self.failure and self.folder:
            raise self.failure

    def _failure(self, error: Exception, url: str) -> Failure:
        cause = (getattr(error, "exc_info", None) or [None, error])[1]
        message = re.sub(r"^ERROR: (\[\w+\] )?|;? please report this issue.*", "", str(error), flags=re.S)[:300]
        if re.search("try again later|rate.limit|not a bot", message, re.I):
            return self.web.pacer.pause(self.web.pace(url), f"limits this machine: {message}")
        if isinstance(cause, UnsupportedError):
            return Failure("not audio", "yt-dlp finds no media on this page")
        if re.search("live event|premieres? in|is live", message, re.I):
            return Failure(UNAVAILABLE, message)
        if isinstance(cause, GeoRestrictedError) or re.search("private|sign in|log ?in|members|40[13]", message, re.I):
            return Failure("forbidden", message)
        gone = re.search("unavailable|not available|removed|deleted|terminated|not exist|not found|410", message, re.I)
        return Failure("not found" if gone else UNAVAILABLE, message)


@functools.cache
def extractors() -> list[Any]:
    """In their order, plug-ins included. Choosing them takes longer than all else that a client does to start."""
    yt_dlp.YoutubeDL({"quiet": True}, auto_init=False)  # loads the plug-ins
    return [extractor for extractor in yt_dlp.extractor.gen_extractor_classes() if extractor._ENABLED]


def has_extractor(location: str) -> bool:
    return any(extractor.suitable(location) for extractor in extractors() if extractor.ie_key() != "Generic")
