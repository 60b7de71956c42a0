"""Audio files: a recording's id, and finding a file that still holds it."""

import contextlib
import hashlib
import os
import tempfile
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .decode import Audio, open_audio
from .errors import AudioError

# What a name promises. A file's content alone decides whether it is audio.
_SUFFIXES = """.3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .avi .caf .flac .m4a .m4b .mka .mkv .mov .mp2 .mp3 .mp4
.mpeg .mpg .oga .ogg .opus .sph .spx .w64 .wav .webm .wma .wmv .wv"""
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())
DOWNLOADS = "audio"  # the folder of a corpus


class Copy(NamedTuple):
    """A path to a recording, with the file's size and time of change when it was hashed.

    A download is named by its bytes and needs no time. In a corpus that is not on a disk, its path is a URL.
    """

    path: str
    size: int
    modified: int | None

    @property
    def stored(self) -> bool:
        return self.modified is None and not self.path.startswith(("/", "file:"))


def copies_in(rows: Iterable[tuple]) -> tuple[Copy, ...]:
    """From a cell of the catalogue's `copies`."""
    return tuple(Copy(*row) for row in rows)


def stored_path(path: str | Path) -> str:
    """A path as text that Parquet can hold. One that is not UTF-8 becomes a `file:` URL."""
    name = os.fspath(path)
    try:
        name.encode()
    except UnicodeEncodeError:
        return "file:" + urllib.parse.quote_from_bytes(os.fsencode(name))
    return name


def is_download(stored: str) -> bool:
    return stored.startswith(f"{DOWNLOADS}/")


def real_path(stored: str) -> Path:
    return Path(os.fsdecode(urllib.parse.unquote_to_bytes(stored[5:])) if stored.startswith("file:") else stored)


def recording_id(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def intact(recording: str, copies: Sequence[Copy]) -> Path:
    """A file that still has the recording's bytes. It is hashed again only if its time of change differs."""
    problem = (copies[0].path, "gone", "it was there when harvested; put it back, or harvest its new place")
    for copy in copies:
        path = real_path(copy.path)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            try:
                stat = path.stat()
                if stat.st_size == copy.size and (
                    copy.modified in (None, stat.st_mtime_ns) or recording_id(path) == recording
                ):
                    return path
                problem = (copy.path, "changed", "it differs from what was harvested; harvest again")
            except PermissionError as error:
                problem = (copy.path, "unreadable", str(error.strerror))
    raise AudioError(*problem)


@contextlib.contextmanager
def open_recording(
    recording: str, copies: Sequence[Copy], *, channel: int | None, until: float | None = None
) -> Iterator[Audio]:
    with contextlib.ExitStack() as stack:
        if url := next((copy.path for copy in copies if copy.stored), None):
            from .store import Store

            store, path = Store.at(url), Path(stack.enter_context(tempfile.TemporaryDirectory()), recording)
            try:
                store.fs.get_file(store.root, str(path))
            except FileNotFoundError:
                raise AudioError(url, "gone", "harvest again to fetch it") from None
        else:
            path = intact(recording, copies)
        yield stack.enter_context(open_audio(path, channel=channel, until=until))
