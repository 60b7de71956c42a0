"""Tables of frames, as openSMILE and `voxmine features` write them and openXBOW reads them, header or none."""

import collections
import csv
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from .errors import VoxmineError, unknown
from .tables import check_distinct, workbook_rows
from .text import read_bytes

LARGEST, WIDEST = 8 * 2**30, 2000  # bytes; columns
ROLES = {
    "file": (
        *("file", "name", "filename", "file_name", "instance", "instance_name", "clip_id"),
        *("path", "file_path", "filepath", "wav", "utterance_id", "utt_id", "utt", "id"),
    ),
    "time": ("time", "frametime", "frame_time", "timestamp", "start", "time_s", "time_sec", "start_time", "t"),
    "class": ("class", "label"),
    "text": ("text", "transcript", "transcription"),
}
_UNUSED = ("", "end", "frameindex", "frame_index", "frame", "speaker", "index", "unnamed_0", "index_level_0")
_HEAD, _HEAD_BYTES = 200, 2**22  # rows, and bytes, that show how a file is laid out
_NUMBER = re.compile(r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.I)
_DRESSED = re.compile(r"[-(]?\d+([.,'\s]\d+)*[-)]?")  # as a spreadsheet shows one: refused, and not taken for text
_CLOCK = r"^(?:(?P<days>\d+) days? )?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)$"
_BLANKS = ("", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "--undefined--")
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|(\S+))""", re.I)

_Layout = tuple[Sequence[str] | None, int, Sequence[Sequence[str]]]  # a header, the rows above the data, and some data


@dataclass(frozen=True)
class Columns:
    """A table's `numbers` [row, column] under their `names`, and the columns that have a role, by that role.

    The names are None if it has no header. `unused` columns are neither. With no header the last column of numbers
    may be a class, so `last` has it as it was written.
    """

    names: list[str] | None
    numbers: np.ndarray
    roles: dict[str, pa.ChunkedArray]
    unused: list[str]
    last: pa.ChunkedArray


@dataclass(frozen=True)
class _Cells:
    """`header` may be None; `head` is the first few rows, as text."""

    header: Sequence[str] | None
    head: Sequence[Sequence[str]]
    batches: Iterable[pa.RecordBatch]


def read_columns(location: str | os.PathLike[str], mapping: Mapping[str, str]) -> Columns:
    """Read CSV, ARFF, Parquet or a workbook, a block at a time. `mapping` gives roles to other headers."""
    path = Path(location)
    if not path.is_file():
        read_bytes(path)
    if path.stat().st_size > LARGEST:
        raise VoxmineError(f"{path} is over {LARGEST // 2**30} GB. Split it, and go on with --codebook and --update.")
    try:
        cells = _cells(path)
        if cells.head and (width := len(cells.head[0])) > WIDEST:
            raise VoxmineError(f"{path} has {width:,} columns, and a table of frames up to {WIDEST:,}. Remove some.")
        if not cells.head:
            raise VoxmineError(f"{path} is not a table of frames: rows of up to {WIDEST:,} numbers. Check the file.")
        return _columns(path, cells, _roles(path, cells, mapping))
    except (UnicodeError, pa.ArrowException, csv.Error, OSError, OverflowError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise VoxmineError(f"{path} is not UTF-8 text. Save the file as UTF-8.") from None
        raise VoxmineError(f"{path} cannot be read as frames: {str(error)[:200]}. Mend that.") from None


def _cells(path: Path) -> _Cells:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        table = pq.ParquetFile(path)
        if 4 * table.metadata.num_rows * table.metadata.num_columns > LARGEST:
            raise VoxmineError(f"{path} is over {LARGEST // 2**30} GB once unpacked. Split it.")
        first = next(table.iter_batches(_HEAD), pa.table({}))
        rows = zip(*(column.to_pylist() for column in first.columns), strict=True)
        head = [["" if cell is None else str(cell) for cell in row] for row in rows]
        return _Cells(table.schema_arrow.names, head, table.iter_batches(8192))
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        sheet = max(workbook_rows(path), key=len, default=[])
        header, above, some = _layout(sheet[:_HEAD])
        columns = dict(zip(_places(some), zip(*sheet[above:], strict=True), strict=False))
        return _Cells(header, some, pa.table(columns).to_batches())
    return _text_cells(path, json.detect_encoding(start))


def _text_cells(path: Path, encoding: str) -> _Cells:
    with path.open(encoding=encoding) as file:
        lines = file.read(_HEAD_BYTES).split("\n")
        lines = lines[: -1 if file.read(1) else None]
    data = next((n + 1 for n, line in enumerate(lines) if line.strip().lower() == "@data"), 0)
    if data:
        double = any(re.search(r'(^|,)"', line) for line in lines[data : data + _HEAD] if not line.startswith("%"))
        separator, quote, escape = ",", '"' if double else "'", "\\"
        header, above, head = _arff_layout(path, lines, data, quote)
    else:
        split = {mark: [next(csv.reader([line], delimiter=mark)) for line in lines[:_HEAD]] for mark in ";\t|, "}
        separator, quote, escape = max(split, key=lambda mark: sum(map(_numbers_in, split[mark]))), '"', ""
        header, above, head = _layout(split[separator])
    if not head:
        return _Cells(header, head, [])

    def ragged(row: pyarrow.csv.InvalidRow) -> str:
        return "skip" if not row.text.strip(separator + " \t") or (data and row.text.startswith("%")) else "error"

    arrow, encoding = pyarrow.csv, "utf8" if encoding.startswith("utf-8") else encoding
    reading = arrow.ReadOptions(block_size=_HEAD_BYTES, skip_rows=above, column_names=_places(head), encoding=encoding)
    parsing = arrow.ParseOptions(
        delimiter=separator, quote_char=quote, escape_char=escape or False, invalid_row_handler=ragged
    )
    texts = arrow.ConvertOptions(column_types=dict.fromkeys(_places(head), pa.string()))
    return _Cells(header, head, arrow.open_csv(path, reading, parsing, texts))


def _arff_layout(path: Path, lines: Sequence[str], above: int, quote: str) -> _Layout:
    declared = filter(None, (_ATTRIBUTE.match(line.strip()) for line in lines[:above]))
    header = ["".join(filter(None, name.groups())) for name in declared]
    body = [line for line in lines[above : above + _HEAD] if line.strip() and not line.startswith("%")]
    if body and body[0].lstrip().startswith("{"):
        raise VoxmineError(f"{path} is sparse ARFF, and frames are dense. Save it with every value written out.")
    return header, above, [row for row in csv.reader(body, quotechar=quote, escapechar="\\") if len(row) == len(header)]


def _places(rows: Sequence[Sequence[str]]) -> list[str]:
    return [str(place) for place in range(len(rows[0]) if rows else 0)]


def _numbers_in(row: Iterable[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in row)


def _key(header: str) -> str:
    """Without case or punctuation, as in `Time (s)` and `Unnamed: 0`."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def _layout(rows: Sequence[Sequence[str]]) -> _Layout:
    """A title has fewer cells filled than a header, and a row of units has no name that we know."""
    widths = collections.Counter(len(row) for row in rows if _numbers_in(row))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    full = [n for n, row in enumerate(rows) if len(row) == width and sum(map(bool, row)) >= min(2, width)]
    named = {key for keys in ROLES.values() for key in keys}
    wide = [n for n in full if sum(cell.strip().lower() not in _BLANKS for cell in rows[n]) > width / 2]
    numbered = [n for n in wide[:1] if _counts_columns(rows[n])]
    data = [n for n in full if _numbers_in(rows[n]) and _key(rows[n][0]) not in named and n not in numbered]
    if not data:
        return None, 0, []
    first = min({*wide} & {*data}, default=data[0])
    if above := [n for n in wide if n < first]:
        start, header = (
            above[-1] + 1,
            max((rows[n] for n in above[::-1]), key=lambda row: len(named & {*map(_key, row)})),
        )
    elif data[0] and len(header := rows[data[0] - 1]) == width - 1 > 1 and all(header):
        # R gives its row names no header, and some programs end only the rows of data with a separator.
        start, header = data[0], ["", *header] if any(rows[n][-1] for n in data) else [*header, ""]
    else:
        return None, data[0], [rows[n] for n in data]
    return [cell.strip().strip("'") for cell in header], start, [rows[n] for n in data if n >= start]


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether its numbers are 0, 1, 2 and so on, as pandas heads the columns of an array."""
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    return len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))


def _roles(path: Path, cells: _Cells, mapping: Mapping[str, str]) -> list[str]:
    """Each column's: one of `ROLES`, "number", or "" for none. Without a header they are openXBOW's, by place."""
    columns = [[cell.strip() for cell in column] for column in zip(*cells.head, strict=True)]
    filled = [[cell for cell in column if cell.lower() not in _BLANKS] for column in columns]
    numbers = [sum(bool(_NUMBER.fullmatch(cell) or _DRESSED.fullmatch(cell)) for cell in column) for column in filled]
    roles = ["number" if 2 * count >= len(column) else "" for count, column in zip(numbers, filled, strict=True)]
    keys = list(map(_key, cells.header or ()))
    for role, header in mapping.items():
        if role not in ROLES:
            raise unknown("meaning of a column", role, ROLES)
        if _key(header) not in keys:
            raise unknown(f"column in {path.name}:", header, cells.header or ["it has no header"])
    if cells.header:
        roles = ["" if key in _UNUSED else role for key, role in zip(keys, roles, strict=True)]
        for role, known in ROLES.items():
            found = [keys.index(key) for key in ([_key(mapping[role])] if role in mapping else known) if key in keys]
            for place in found:
                roles[place] = role if place == found[0] else ""
        # With no header for it that we know, the first column holds the names, unless it holds numbers.
        first = next((n for n, key in enumerate(keys) if key not in _UNUSED or not (key or numbers[n])), 0)
        padded = all(map(str.isdecimal, filled[first])) and any(re.match(r"0\d", cell) for cell in filled[first])
        if "file" not in roles and filled[first] and (not roles[first] or (padded and roles[first] == "number")):
            roles[first] = "file"
        return roles
    if len(roles) > 1 and not any(columns[-1]) and _ends_with_separators(path):
        roles.pop()
    if not roles[0] or all(map(str.isdecimal, columns[0])):
        roles[0] = "file"
    time = int(roles[0] == "file")
    own = [row for row in cells.head if not time or row[0] == cells.head[0][0]]
    rising = [len(roles) > place + 1 and _rises_evenly([row[place] for row in own]) for place in (time, time + 1)]
    if all(rising) and all(map(str.isdecimal, columns[time])):  # openSMILE's frameIndex
        roles[time : time + 2] = "", "time"
    elif rising[0]:
        roles[time] = "time"
    return [*roles[:-1], roles[-1] or "class"]


def _ends_with_separators(path: Path) -> bool:
    return not any(pc.any(pc.not_equal(batch.columns[-1], "")).as_py() for batch in _cells(path).batches)


def _rises_evenly(cells: Sequence[str]) -> bool:
    try:
        steps = np.diff(np.nan_to_num([float(cell.replace(",", ".")) for cell in cells], posinf=0, neginf=0))
    except ValueError:
        return False
    return len(steps) > 1 and bool(np.mean(np.abs(steps - np.median(steps)) < 0.11 * np.median(steps)) >= 0.9)


def _columns(path: Path, cells: _Cells, roles: Sequence[str]) -> Columns:
    headers = list(cells.header or (f"column {place + 1}" for place in range(len(roles))))
    numeric = [place for place, role in enumerate(roles) if role == "number"]
    if not numeric:
        raise VoxmineError(f"{path} has no column of numbers. Give a table with a row for each frame.")
    names = [headers[place] for place in numeric]
    check_distinct(path, map(str.casefold, names))
    blocks, others = list[np.ndarray](), {role: list[pa.Array]() for role in roles if role in ROLES}
    last = list[pa.Array]()
    for batch in _filled(cells):
        before = sum(map(len, blocks))
        block = np.empty((len(batch), len(numeric)), np.float32)
        for number, place in enumerate(numeric):
            with np.errstate(over="ignore"):
                block[:, number] = _floats(batch[place], path, headers[place], before).to_numpy(zero_copy_only=False)
        blocks.append(block)
        if not cells.header:
            last.append(pc.utf8_trim_whitespace(batch[numeric[-1]]))
        for role, parts in others.items():
            column = batch[place := roles.index(role)]
            texts = None if role == "time" else pc.utf8_trim_whitespace(column.cast(pa.string()))
            parts.append(_seconds(column, path, headers[place], before) if texts is None else _unquoted(texts))
    unused = [header for header, role in zip(headers, roles, strict=True) if header and not role]
    found = {role: pa.chunked_array(parts) for role, parts in others.items()}
    return Columns(
        names if cells.header else None, np.concatenate(blocks), found, unused, pa.chunked_array(last, pa.string())
    )


def _filled(cells: _Cells) -> Iterator[pa.RecordBatch]:
    """Without rows that are empty, or that repeat the header as files do that were joined."""
    for batch in cells.batches:
        for blank in (itertools.repeat(""), cells.header or ()) if {*batch.schema.types} == {pa.string()} else ():
            same = np.arange(len(batch)) if blank else np.empty(0, int)
            for column, cell in zip(batch.columns, blank, strict=False):
                if len(same):
                    same = same[pc.equal(pc.utf8_trim(column.take(same), " '"), cell).to_numpy(zero_copy_only=False)]
            batch = batch.take(np.delete(np.arange(len(batch)), same)) if len(same) else batch
        yield batch


def _unquoted(texts: pa.Array) -> pa.Array:
    return pc.fill_null(pc.replace_substring_regex(texts, "^'(.*)'$", r"\1"), "")


def _seconds(column: pa.Array, path: Path, header: str, before: int) -> pa.Array:
    """Times may be durations, as the opensmile package gives them, which pandas writes as `0 days 00:00:00.01`."""
    if pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
    if column.type not in (pa.string(), pa.large_string()) or not len(column) or ":" not in str(column[-1]):
        return _floats(column, path, header, before)
    parts = pc.extract_regex(pc.replace_substring_regex(column, "^0 days$", "0:00:00"), _CLOCK).flatten()
    numbers = [pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False) for part in parts]
    return pa.array(np.dot([86_400, 3600, 60, 1], numbers))


def _floats(column: pa.Array, path: Path, header: str, before: int) -> pa.Array:
    try:
        return column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        texts = pc.replace_substring(pc.ascii_lower(pc.utf8_trim_whitespace(column)), ",", ".")
        texts = pc.replace_substring(texts, "\u2212", "-")
    try:
        return pc.if_else(pc.is_in(texts, pa.array(_BLANKS)), None, texts).cast(pa.float64())
    except pa.ArrowInvalid as error:
        row = max(pc.index(texts, str(error).partition("'")[2].rpartition("'")[0]).as_py(), 0)
        raise VoxmineError(
            f"{path.name}, frame {before + row + 1:,}: {header} holds {column[row].as_py()[:50]!r}, which is not a "
            "plain number. Mend it, or remove the column."
        ) from None
