"""An unpacked Common Voice release: a language's folder, a folder of those, or one list of clips."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..corpus.attributes import column_key
from ..corpus.errors import VoxmineError
from ..corpus.text import unquoted
from .items import Item, amount

if TYPE_CHECKING:
    from .web import Web

_GENDERS = {"male_masculine": "male", "female_feminine": "female", "do_not_wish_to_say": None}
_LISTS = {"validated.tsv": "clips", "ss-corpus-*.tsv": "audios"}  # the other lists repeat these, or failed review


class CommonVoice:
    def claims(self, location: str) -> bool:
        return "://" not in location and any(_lists(Path(location)))

    def items(self, location: str, web: "Web | None" = None) -> Iterator[Item]:
        if not (lists := list(_lists(Path(location)))):
            raise VoxmineError(f"{location} has no validated.tsv beside a folder clips. Name an unpacked release.")
        for path, folder in lists:
            lengths = path.with_name("clip_durations.tsv")
            durations = _rows(lengths, "clip") if lengths.exists() else ()
            milliseconds = {row.get("clip"): row.get("duration[ms]") for row in durations}
            for row in _rows(path, "path", "audio_file"):
                if name := Path(row.get("path") or row.get("audio_file") or "").name:
                    yield _item(row, folder / name, milliseconds.get(name) or row.get("duration_ms"))


def _lists(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each list of clips, with the folder that holds them."""
    for pattern, audio in _LISTS.items():
        if path.is_dir():
            found = sorted(path.glob(pattern)) or sorted(path.glob(f"*/{pattern}"))
        else:
            found = [path] * (path.suffix.lower() == ".tsv" and path.is_file())
        for table in found:
            if (folder := table.parent / audio).is_dir():
                with table.open("rb") as file:
                    if b"client_id" in file.readline(4096).lower():
                        yield table, folder


def _rows(path: Path, *keys: str) -> Iterator[dict[str, str]]:
    """A line is a row, whatever quotes it holds. One of `keys` must be among the headers."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            lines = ([unquoted(cell.strip()) for cell in line.split("\t")] for line in file)
            header = list(map(column_key, next(lines, [])))
            if header and set(header).isdisjoint(keys):
                raise VoxmineError(
                    f"{path} has no column {keys[0]}. Save it with tabs between the columns, as it came."
                )
            yield from (dict(zip(header, cells, strict=False)) for cells in lines if any(cells) and cells != header)
        except UnicodeDecodeError:
            raise VoxmineError(f"{path} is not UTF-8 text. Unpack it again.") from None


def _item(row: dict[str, str], path: Path, milliseconds: str | None) -> Item:
    gender, accent = row.get("gender", "").lower(), row.get("accents") or row.get("accent")
    return Item(
        key=str(path),
        url=str(path),
        page=path.name,
        licence="CC0-1.0",
        credit="Mozilla Common Voice",
        seconds=(amount(milliseconds) or 0) / 1000 or None,
        language=row.get("locale") or row.get("language") or path.parent.parent.name,
        speaker=row.get("client_id"),
        text=row.get("sentence") or row.get("transcription"),
        named=True,
        metadata={
            "gender": _GENDERS.get(gender, gender),
            "age_group": row.get("age", "").lower().replace("fourties", "forties"),
            "accent": accent,
            "variant": row.get("variant"),
            "up_votes": row.get("up_votes"),
            "down_votes": row.get("down_votes"),
        },
    )
