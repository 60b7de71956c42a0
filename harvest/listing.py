"""What a local source names: a file, a folder, a glob or a table."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..corpus.errors import VoxmineError
from ..corpus.settings import FILE, REMOTE
from ..corpus.tables import MEANINGS, Table, is_table, read_table
from .cues import Cue


@dataclass(frozen=True)
class Listing:
    """One file, or one row of a table. `name` is its URL, the path as the table gives it, or that within the folder.

    A `path` that is not absolute is a download's, within the corpus; a row with a `url` has yet to get one. A `local`
    speaker id holds for this recording only. A field named like an attribute is a label, unless it is `untrusted`.
    """

    row: int
    name: str
    path: Path
    speaker: str | None = None
    start: float | None = None
    end: float | None = None
    text: str | None = None
    licence: str | None = None
    credit: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    cues: Sequence[Cue] = ()
    seconds: float | None = None
    untrusted: Sequence[str] = ()
    local: bool = False
    several: bool = False
    gone: bool = False


def is_remote(name: str) -> bool:
    """A URL, or a search such as `ytsearch5:words`."""
    return bool(REMOTE.match(name)) and not os.path.lexists(name)


def locate(source: str | os.PathLike[str]) -> str:
    """The absolute form of a source that exists, or of a glob that matches something."""
    name = os.fspath(source)
    if is_remote(name):
        raise VoxmineError(f"{name} is not on this machine. Download it, or add it to a corpus with `voxmine harvest`.")
    path = Path(name).expanduser()
    if path.exists():
        return str(path.resolve() if path.is_dir() else settled(path))
    pattern = os.path.normpath(Path(glob.escape(str(Path.cwd())), path))
    if next(glob.iglob(pattern, recursive=True), None):  # noqa: PTH207
        return pattern
    raise VoxmineError(f"There is no file or folder {name}. Name a file, a folder, a glob in quotes, or a table.")


def exists(location: str) -> bool:
    return Path(location).exists() or any(glob.iglob(location, recursive=True))  # noqa: PTH207


def table_at(location: str, columns: Mapping[str, str] | None = None) -> Table | None:
    return read_table(location, columns) if is_table(location) and Path(location).is_file() else None


def rows_of(table: Table) -> Iterator[Listing]:
    others = [key for key in table.columns if key not in MEANINGS]
    real = functools.cache(os.path.realpath)
    for i, number in enumerate(table.numbers):
        if path := table.file(i):
            metadata = {key: cell for key in others if (cell := table.columns[key][i])}
            speaker, *texts = (table.cell(key, i) for key in ("speaker", "text", "licence", "credit"))
            name, url = table.columns["file"][i], table.url(i)
            place = path if url else settled(path, real)
            yield Listing(number, name, place, speaker, *table.span(i), texts[0], texts[1], texts[2], metadata, url)


def files_at(location: str) -> Iterator[Listing]:
    """Every file that is not hidden, in the order of their names. Corpora are passed by."""
    root = Path(location)
    if root.exists():
        base, matches = root if root.is_dir() else root.parent, [root]
    else:
        matches = sorted(map(Path, glob.iglob(location, recursive=True)))  # noqa: PTH207
        depth = len(list(itertools.takewhile(lambda part: not _is_pattern(part), root.parts)))
        base = Path(*matches[0].parts[:depth]) if matches else root
    seen, real = set[str](), functools.cache(os.path.realpath)
    paths = (path for match in matches for path in _walk(match, seen))
    for row, path in enumerate(paths if len(matches) == 1 else dict.fromkeys(paths), 1):
        yield Listing(row, str(path.relative_to(base)), settled(path, real))


def _is_pattern(part: str) -> bool:
    return glob.has_magic(re.sub(r"\[[*?[]\]", "", part))  # what `glob.escape` wrote is no pattern


def _walk(path: Path, seen: set[str]) -> Iterator[Path]:
    """Links are followed, but no folder is entered twice. One that cannot be read is yielded, to be reported."""
    if not path.is_dir():
        yield path
    elif (real := str(path.resolve())) not in seen and not os.path.exists(path / FILE):  # noqa: PTH110
        seen.add(real)
        try:
            names = sorted(os.listdir(path))  # noqa: PTH208
        except OSError:
            yield path
            return
        for name in names:
            if not name.startswith(".") and name != "__MACOSX":
                yield from _walk(path / name, seen)


def settled(path: Path, real: Callable[[str], str] = os.path.realpath) -> Path:
    """One spelling for each file: its folder without links or dots, and its own name."""
    return Path(real(str(path.parent)), path.name)
