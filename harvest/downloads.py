"""Fetching one item into a corpus. It arrives whole, checked and named by its bytes, or leaves nothing behind."""

import hashlib
import logging
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from ..corpus.cache import cache_folder
from ..corpus.decode import claimed_seconds, packet_seconds
from ..corpus.errors import AudioError, VoxmineError, writing_to
from ..corpus.recordings import DOWNLOADS, recording_id
from ..corpus.schemas import digest
from ..corpus.store import Store, filesystem
from .addresses import host_of, suffix_of, within, without_secrets
from .cues import Cue, parse_subtitles
from .failures import TEMPORARY, UNAVAILABLE, Failure
from .items import Item
from .limits import TOO_LARGE, length_refusal
from .links import store_errors
from .pacing import PACES
from .web import Body, Web, media_type, opt_out, request_for, successful

log = logging.getLogger(__name__)

_LEEWAY = 20, 50e6  # a download of unknown length may be this many times what was listed, and this many bytes more


@dataclass(frozen=True)
class Arrival:
    """What became of an item: a recording, `kept` under this name in the corpus, or a reason why not.

    It is `listed` if the listing alone gave that reason.
    """

    recording_id: str | None = None
    kept: str | None = None
    size: float | None = None
    seconds: float | None = None
    cues: list[Cue] = field(default_factory=list)
    reason: str | None = None
    detail: str | None = None
    listed: bool = False


def scratch_folder(store: Store) -> Path:
    """Where downloads lie until they are whole: on the corpus's own disk, if it has one."""
    return Path(store.path(f"{DOWNLOADS}/.partial")) if store.local else cache_folder() / "partial" / digest(str(store))


def check(item: Item, web: Web) -> None:
    """Raise the `Failure` that can be told without fetching."""
    if not (item.named or item.recipe or host_of(item.url)):
        raise Failure("unsafe link", f"{without_secrets(item.url)[:200]} is not a web address")
    _obey_robots(item, item.url, web)


def _obey_robots(item: Item, url: str, web: Web) -> None:
    if not (item.named or item.recipe or within(url, *PACES)):
        web.obey_robots(url)


def fetch(store: Store, item: Item, web: Web) -> Arrival:
    source = web.source
    scratch_folder(store).mkdir(parents=True, exist_ok=True)
    scratch = tempfile.TemporaryDirectory(dir=scratch_folder(store), ignore_cleanup_errors=True)
    with scratch as folder, writing_to(scratch_folder(store).parent):
        try:
            check(item, web)
            path = _download(item, web.branch(), Path(folder), source.max_megabytes * 1e6)
            counted = source.min_seconds or source.max_seconds or source.max_hours
            seconds, size = (packet_seconds if counted else claimed_seconds)(str(path)), path.stat().st_size
            if refused := length_refusal(source, seconds):
                return Arrival(size=size, seconds=seconds, reason=refused[0], detail=refused[1])
            cues, recording = _cues(item, web), recording_id(path)
        except (Failure, AudioError) as failure:
            least = source.max_megabytes * 1e6 + 1 if failure.reason == TOO_LARGE else None
            return Arrival(size=least, reason=failure.reason, detail=failure.detail)
        kept = f"{DOWNLOADS}/{recording[:2]}/{recording}{suffix_of(path.name) or suffix_of(item.url) or ''}"
        store.take(path, kept)
    return Arrival(recording, kept, size, seconds, cues)


def _download(item: Item, web: Web, folder: Path, limit: float) -> Path:
    if item.recipe:
        from .sites import download

        return download(item, web, folder, limit)
    path = folder / "audio"
    if not host_of(item.url):
        with store_errors():
            fs, name = filesystem(item.url)
            fs.get_file(name, str(path))
        return path
    with path.open("w+b") as file:

        def accept(response: httpx.Response) -> None:
            if why := opt_out(successful(response)):
                raise Failure("opted out", why)
            if _is_no_file(response):
                raise Failure(
                    "not audio",
                    "it is a web page; --service site looks for a player in it"
                    if "html" in media_type(response)
                    else "it is a live stream",
                )
            algorithm, _, expected = (item.checksum or "").partition(":")
            file.seek(0)
            if expected and hashlib.file_digest(file, algorithm).hexdigest() != expected.lower():
                raise Failure(UNAVAILABLE, f"its {algorithm} sum differs from the one listed")
            # An answer of unknown length ends when its connection does, so only the listing can show a cut.
            unbounded = not {"content-length", "transfer-encoding", "content-range"} & response.headers.keys()
            if unbounded and file.seek(0, 2) < 0.9 * (item.size or 0):
                raise Failure(UNAVAILABLE, "it ended well short of the size listed")

        endless = min(limit, _LEEWAY[0] * max(item.size or 0, 50_000 * (item.seconds or 0)) + _LEEWAY[1])
        body = Body(
            file, limit, lambda r: _is_no_file(r) or bool(opt_out(r)), endless if item.size or item.seconds else None
        )
        web.send(request_for(item.url, headers={"accept-encoding": "identity"}), body, accept=accept)
    return path


def _is_no_file(response: httpx.Response) -> bool:
    radio = any(re.match("icy-|ice-", name) for name in response.headers) and "content-length" not in response.headers
    return radio or not response.is_success or "text/html" in media_type(response)


def _cues(item: Item, web: Web) -> list[Cue]:
    """Audio is kept without subtitles that are gone or cannot be read, but waits for those that may yet come."""
    if not item.subtitles:
        return []
    try:
        inline = item.subtitles.removeprefix("data:,")
        _obey_robots(item, item.subtitles, web)
        data = inline.encode(errors="replace") if inline != item.subtitles else web.read(inline)[0]
        return parse_subtitles(data, "their file")
    except VoxmineError as error:
        if isinstance(error, Failure) and error.reason in TEMPORARY and (error.wait or error.reason != UNAVAILABLE):
            raise Failure(error.reason, f"its subtitles: {error.detail}") from None
        log.warning("%s is kept without its subtitles: %s", without_secrets(item.page or item.url), error)
        return []
