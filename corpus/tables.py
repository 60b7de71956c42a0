"""Tables as people save them: CSV, TSV, XLSX or Parquet, with every cell as text so that `007` stays `007`."""

import collections
import csv
import io
import itertools
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .attributes import column_key, parse_number
from .errors import VoxmineError, listed, unknown
from .text import decode, read_bytes, read_within, unquoted

SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xls", ".ods", ".parquet"}
MEANINGS = ("file", "speaker", "start", "end", "text", "licence", "credit")
LARGEST = 2**30  # bytes
MOST_CELLS = 100_000_000
_KEYS = ("file", "speaker", "clip_id")
_HEADER_WITHIN = 100  # lines
_NO_TIME = ("na", "n/a", "#n/a", "nan", "null")
_SEPARATORS = ",\t;|"
Row = tuple[int, list[str]]  # its number as an editor or a spreadsheet shows it, and its cells

csv.field_size_limit(LARGEST)  # the transcript of a long recording is over the default


class _UnclosedError(VoxmineError):
    pass


@dataclass(frozen=True)
class Table:
    """`columns` holds each column's cells under its key; `headers` holds how the file spelt it."""

    path: Path
    headers: dict[str, str]
    columns: dict[str, Sequence[str]]
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, index: int) -> str:
        return f"{self.path.name}, row {self.numbers[index]}"

    def cell(self, key: str, index: int) -> str | None:
        return self.columns[key][index] or None if key in self.columns else None

    def span(self, index: int) -> tuple[float | None, float | None]:
        """Start and end in seconds, written as `75.5` or `1:15.5`."""
        times: list[float | None] = []
        for key in ("start", "end"):
            text = self.cell(key, index)
            try:
                times.append(None if text is None or text.casefold() in _NO_TIME else _seconds(text))
            except ValueError as error:
                raise VoxmineError(f"{self.where(index)}: {key} {error}; times are in seconds.") from None
        start, end = times
        if (start or 0) < 0 or (end is not None and end <= (start or 0)):
            raise VoxmineError(f"{self.where(index)}: the span from {start} to {end} s is empty. Correct it.")
        return start, end

    def url(self, index: int) -> str | None:
        """The row's file, if that is on the web or in an object store."""
        name = self.cell("file", index)
        return name if name and re.match(r"[a-z][\w+]+://", name, re.I) else None

    def file(self, index: int) -> Path | None:
        """The row's file, which is relative to the table. Backslashes separate folders unless a file has them."""
        if not (name := self.cell("file", index)):
            return None
        if "\0" in name:
            raise VoxmineError(f"{self.where(index)}: the file's name holds a null character. Remove it.")
        path = self.path.parent / (Path(name).expanduser() if name.startswith("~/") else name)
        return self.path.parent / name.replace("\\", "/") if "\\" in name and not path.exists() else path


def is_table(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def read_table(path: str | os.PathLike[str], mapping: Mapping[str, str] | None = None) -> Table:
    """Read a table that has a `file`, `speaker` or `clip_id` column. `mapping` gives other headers our names."""
    path = Path(path).absolute()
    renames = {column_key(theirs): column_key(ours) for ours, theirs in (mapping or {}).items()}
    data = read_within(path, LARGEST, "Split it into several tables.")

    def key_of(header: str) -> str:
        key = column_key(header)
        # A mapped name displaces a column that has that name already.
        return renames.get(key, f"{key}_column" if key in renames.values() else key.replace("license", "licence"))

    first_line, unclosed = list[str](), None
    for rows, decimal_comma in _readings(path, data):
        try:
            for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                first_line = first_line or [cell for cell in cells if cell]
                if any(key_of(cell) in _KEYS for cell in cells):
                    break
            else:
                continue
        except _UnclosedError as error:  # with another separator, the quotes may be in order
            unclosed = unclosed or error
            continue
        if missing := renames.keys() - set(map(column_key, cells)):
            raise unknown(f"column in {path.name}:", min(missing), filter(None, cells))
        return _table(path, cells, [key_of(cell) for cell in cells], rows, decimal_comma)
    raise unclosed or VoxmineError(
        f"{path} has no column named file or speaker in its first {_HEADER_WITHIN} rows; it begins with: "
        f"{listed(first_line)[:200] or 'nothing'}. "
        "Add a header, or say which column holds the files, as in --column file=path."
    )


def check_cells(path: Path, rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise VoxmineError(
            f"{path} has {rows:,} rows of {columns:,} columns, and the limit is {MOST_CELLS:,} cells. "
            "Split it, or remove columns."
        )


def check_distinct(path: Path, columns: Iterable[str]) -> None:
    if twice := [name for name, count in collections.Counter(columns).items() if count > 1]:
        raise VoxmineError(f"{path.name} has two columns named {twice[0]!r}. Rename or remove one.")


def _table(path: Path, headers: list[str], keys: list[str], rows: Iterator[Row], decimal_comma: bool) -> Table:
    check_distinct(path, filter(None, keys))
    kept = [(number, cells) for number, cells in rows if any(cells) and cells != headers]
    check_cells(path, len(kept), sum(map(bool, keys)))
    for number, cells in kept:
        if any(cells[len(keys) :]):
            raise VoxmineError(
                f"{path.name}, row {number} has {len(cells)} cells under {len(keys)} headers. "
                "Put quotes around a value that holds the separator."
            )
    columns: dict[str, Sequence[str]] = {}
    for i, key in enumerate(keys):
        if key:
            column = [cells[i] if i < len(cells) else "" for _, cells in kept]
            numeric = key not in (*_KEYS, "text") and _has_decimal_commas(column, decimal_comma)
            columns[key] = [cell.replace(",", ".") for cell in column] if numeric else column
    return Table(path, {k: h for k, h in zip(keys, headers, strict=True) if k}, columns, [number for number, _ in kept])


def _has_decimal_commas(column: list[str], usual: bool) -> bool:
    """Whether all commas are decimal ones: `1,234` is taken so only beside a `1,5`, or where they are usual."""
    marked = [cell for cell in column if "," in cell]
    if not marked or not all(re.fullmatch(r"-?[\d:]+(,\d+)?", cell) for cell in column if any(map(str.isdigit, cell))):
        return False
    return all(re.search(r"\d,\d", cell) for cell in marked) and (
        usual or not all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in marked)
    )


def _readings(path: Path, data: bytes) -> Iterator[tuple[Iterator[Row], bool]]:
    """Ways to read the file as rows, each with whether decimal commas are usual in it: a sheet, or a separator."""
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        yield _numbered(_parquet(path, data), start=0), False
    elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from ((_numbered(sheet), False) for sheet in _sheets(path, data))
    else:
        text = decode(data, str(path))
        head = text[:100_000].splitlines()[:_HEADER_WITHIN]
        for separator in sorted(_SEPARATORS, key=lambda mark: -max((line.count(mark) for line in head), default=0)):
            yield _delimited(path, text, separator), separator == ";"


def workbook_rows(path: Path) -> Iterator[list[list[str]]]:
    """Each sheet's rows, without the empty ones."""
    return ([cells for _, cells in _numbered(sheet) if cells] for sheet in _sheets(path, read_bytes(path)))


def _numbered(rows: Iterable[Sequence[object]], start: int = 1) -> Iterator[Row]:
    return enumerate((list(map(_text, row)) if row.count("") < len(row) else [] for row in rows), start)


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return ";".join(map(_text, cell)) or "none"
    if cell is None or cell != cell:
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def _parquet(path: Path, data: bytes) -> Iterator[Sequence[object]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        plain = (field.name for field in file.schema_arrow if not pa.types.is_struct(field.type))
        names = [name for name in plain if name and not name.startswith("__index_level")]
        check_cells(path, file.metadata.num_rows, len(names))
        yield names
        for batch in file.iter_batches(columns=names):
            yield from zip(*(batch[name].to_pylist() for name in names), strict=True)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise VoxmineError(f"{path} is not a readable Parquet file ({error}). Save it again.") from None


def _sheets(path: Path, data: bytes) -> Iterator[Iterable[Sequence[object]]]:
    import python_calamine

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist() if data.startswith(b"PK") else []
        if sum(member.file_size for member in members) > LARGEST:
            raise VoxmineError(f"{path} is over {LARGEST // 2**30} GB once unpacked. Split it, or save it as CSV.")
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            yield book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except (python_calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise VoxmineError(f"{path} is not a readable workbook ({error}). Save it again as XLSX or CSV.") from None


def _delimited(path: Path, text: str, separator: str) -> Iterator[Row]:
    """Where each line has the same number of tabs, a line is a row, whatever stray quotes it holds.

    Below a title, a line with a quote and no tab is the end of a cell of several lines.
    """
    lines = io.StringIO(text, newline=None).readlines()
    body = itertools.dropwhile(lambda line: "\t" not in line, lines)
    if separator == "\t" and len({line.count("\t") for line in body if "\t" in line or '"' in line}) == 1:
        yield from _numbered([unquoted(cell.strip()) for cell in line.split("\t")] for line in lines)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 1
    try:
        for cells in reader:
            if reader.line_num > first or (cells and cells[-1].endswith("\n")):
                # A cell of several lines must be properly quoted, or a stray quote would swallow the rows after it.
                next(csv.reader(lines[first - 1 : reader.line_num], reader.dialect, strict=True))
            yield first, [cell.strip() for cell in cells]
            first = reader.line_num + 1
    except csv.Error:
        raise _UnclosedError(f'{path.name}, row {first}: a quote (") is not closed. Close it or remove it.') from None


def _seconds(text: str) -> float:
    *larger, seconds = text.removesuffix("s").split(":", 2)
    return parse_number(seconds) + sum(60**power * parse_number(part) for power, part in enumerate(larger[::-1], 1))
