"""`annotate`: the labelling page's HTTP server."""

import asyncio
import contextlib
import hmac
import ipaddress
import logging
import os
import secrets
import socket
import ssl
import urllib.parse
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from tornado import httpserver, netutil, web

from ..corpus.errors import AudioError, VoxmineError
from ..corpus.store import Location
from ..stages.annotating import open_desk
from ..stages.desk import Desk, Question

log = logging.getLogger(__name__)

PORT = 8765
HEADER = "X-Voxmine-Token"  # another site's script cannot send it without asking first, and is never allowed
_FILES = {"": "annotate.html", "annotate.js": "annotate.js", "annotate.css": "annotate.css"}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class _Request(msgspec.Struct):
    rater: str
    question: str = ""
    value: str | None = None
    flag: str | None = None
    afresh: bool = False


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Handler(web.RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if not isinstance(error, web.HTTPError):
            log.error("A request failed: %s: %s", type(error).__name__, error)


class _Files(_Handler):
    def get(self, name: str) -> None:
        if name not in _FILES:
            raise web.HTTPError(404)
        path = Path(__file__).with_name(_FILES[name])
        self.set_header("Content-Type", f"{_TYPES[path.suffix]}; charset=utf-8")
        self.write(path.read_bytes())


class _Api(_Handler):
    """Each action is a POST of JSON. A refusal is `{"error": TEXT}`."""

    def initialize(self, desk: Desk, token: str | None) -> None:
        self.desk, self.token = desk, token

    def _allowed(self) -> bool:
        """With no token, the name in the address must be loopback's too: another site can point its own name here."""
        given = self.request.headers.get(HEADER)
        if self.token:
            return hmac.compare_digest((given or "").encode(), self.token.encode())
        return given is not None and is_loopback(urllib.parse.urlsplit(f"//{self.request.host}").hostname)

    async def post(self, action: str) -> None:
        try:
            if not self._allowed():
                return self._refuse(
                    403, "This page needs its token. Open the whole link that voxmine annotate printed."
                )
            request = msgspec.json.decode(self.request.body, type=_Request)
            act: Callable[[_Request], Awaitable[None]] = getattr(self, f"_{action}")
            return await act(msgspec.structs.replace(request, rater=" ".join(request.rater.split())))
        except (VoxmineError, msgspec.DecodeError) as error:
            return self._refuse(400, str(error))
        except LookupError as error:
            return self._refuse(409, str(error))
        except OSError as error:
            log.error("An answer could not be saved: %s", error)
            return self._refuse(503, f"The answer could not be saved: {error.strerror}.")

    def _refuse(self, status: int, message: str) -> None:
        self.set_status(status)
        self.write({"error": message})

    def _reply(self, rater: str, question: Question | str | None = None) -> None:
        desk = self.desk
        counts = {"answered": desk.answered[rater], "spent": desk.spent, "budget": desk.budget}
        self.write(
            counts | ({"question": desk.describe(question)} if isinstance(question, Question) else {"why": question})
        )

    async def _next(self, request: _Request) -> None:
        self._reply(request.rater, self.desk.ask(request.rater, afresh=request.afresh))

    async def _audio(self, request: _Request) -> None:
        question = self.desk.question(request.rater, request.question)
        try:
            sound = await asyncio.wrap_future(self.desk.sounds.get(question.clip))
        except AudioError as error:
            log.warning("%s", error)
            self.desk.unheard(question)
            raise LookupError("That clip's audio cannot be read.") from None
        self.set_header("Content-Type", "audio/wav")
        self.write(sound)

    async def _answer(self, request: _Request) -> None:
        await asyncio.to_thread(self.desk.answer, request.rater, request.question, request.value, request.flag)
        self._reply(request.rater)

    async def _undo(self, request: _Request) -> None:
        self._reply(request.rater, await asyncio.to_thread(self.desk.undo, request.rater))


def annotate(
    corpus: Location,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    certificate: str | None = None,
    **options: Any,
) -> str:
    """Serve until interrupted. `options` are `open_desk`'s; `certificate` is a PEM file with its key, for HTTPS."""
    token = os.environ.get("VOXMINE_TOKEN") or (None if is_loopback(host) else secrets.token_urlsafe(18))
    if token and not (len(token) >= 12 and token.isascii() and token.isprintable() and " " not in token):
        raise VoxmineError("VOXMINE_TOKEN could be guessed or mistyped. Give it 12 or more plain characters, no space.")
    context, sockets = _tls(certificate), _bind(host, port)
    shown = socket.getfqdn() if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
    link = f"http{'s' * bool(context)}://{shown}:{sockets[0].getsockname()[1]}/"
    with open_desk(corpus, **options) as desk:
        print(link + (f"#{urllib.parse.quote(token)}" if token else ""), flush=True)
        log.info("Open that address to label. Each answer is saved as it is given; Ctrl-C stops.")
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(_serve(desk, token, sockets, context))
    return f"{desk.answered.total():,} answers from {len(+desk.answered)} raters. `voxmine grow` labels the rest."


def _tls(certificate: str | None) -> ssl.SSLContext | None:
    if not certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate)
    except OSError as error:
        raise VoxmineError(f"{certificate}: {error}. Give a PEM file with a certificate and its key.") from None
    return context


def _bind(host: str, port: int | None) -> list[socket.socket]:
    try:
        return netutil.bind_sockets(PORT if port is None else port, host)
    except (OSError, OverflowError) as error:
        if port is None:
            return _bind(host, 0)
        raise VoxmineError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None


async def _serve(desk: Desk, token: str | None, sockets: list[socket.socket], context: ssl.SSLContext | None) -> None:
    routes: Any = [("/api/(next|audio|answer|undo)", _Api, {"desk": desk, "token": token}), ("/(.*)", _Files)]
    application = web.Application(routes, log_function=lambda _: None)
    httpserver.HTTPServer(application, ssl_options=context, max_body_size=100_000).add_sockets(sockets)
    await asyncio.Event().wait()
