"""Writing rows of `file`, `start`, `end` and numbers as Parquet, CSV or ARFF. A file appears whole or not at all."""

import contextlib
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from .errors import VoxmineError

FORMATS = (".parquet", ".csv", ".arff")
STANDARD_OUTPUT = "-"
FORMULA = "[-=+@\t\r]"  # how a cell begins that a spreadsheet would run
_GROUP_CELLS = 16_000_000


class Block(NamedTuple):
    """Rows of one file: `times` [row, 2] in seconds, `values` [row, column], and perhaps their class."""

    file: str
    times: np.ndarray
    values: np.ndarray
    label: str | None = None


def format_of(out: str) -> str:
    suffix = ".csv" if out == STANDARD_OUTPUT else Path(out).suffix.lower()
    if suffix not in FORMATS:
        raise VoxmineError(
            f"{out} has no known extension. End it in {', '.join(FORMATS)}, or give - for CSV on the screen."
        )
    return suffix


def refuse_overwriting(out: str, sources: Iterable[str | os.PathLike[str]]) -> None:
    if any(os.path.realpath(source) == os.path.realpath(out) for source in sources):
        raise VoxmineError(f"{out} is named twice, and would be overwritten. Name another output.")


@contextlib.contextmanager
def replacing(out: str) -> Iterator[IO[bytes]]:
    if out == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        return
    path = Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_sheet(out: str, names: Sequence[str], blocks: Iterable[Block], classes: Sequence[str] = ()) -> None:
    """If there are `classes`, the last column is `class`."""
    writer = {".parquet": _parquet, ".csv": _csv, ".arff": _arff}[format_of(out)]
    with replacing(out) as file:
        writer(file, ["file", "start", "end", *names], blocks, classes)


def csv_cell(text: str, *, path: bool = False) -> str:
    """Quoted where needed, and never a formula to a spreadsheet. With `./` in front, a path is still that path."""
    if re.match(FORMULA, text):
        text = ("./" if path else "'") + text
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\r\n') else text


def _csv(file: IO[bytes], names: list[str], blocks: Iterable[Block], classes: Sequence[str]) -> None:
    file.write((",".join(map(csv_cell, names + ["class"] * bool(classes))) + "\n").encode())
    quoted = str if _are_numbers(classes) else csv_cell
    for block in blocks:
        last = f",{quoted(block.label or '')}" * bool(classes)
        file.writelines(_lines(csv_cell(block.file, path=True), block, last, missing=""))


def _are_numbers(classes: Sequence[str]) -> bool:
    return all(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", name, re.I) for name in classes)


def arff_text(text: str) -> str:
    return "'" + text.translate({ord(c): "\\" + e for c, e in zip("\\'\n\r%", "\\'nr%", strict=True)}) + "'"


def _arff(file: IO[bytes], names: list[str], blocks: Iterable[Block], classes: Sequence[str]) -> None:
    attributes = [f"@attribute {arff_text(name)} {'numeric' if i else 'string'}\n" for i, name in enumerate(names)]
    numeric = _are_numbers(classes) and any(not float(name).is_integer() for name in classes)
    kind = "numeric" if numeric else f"{{{','.join(map(arff_text, classes))}}}"
    attributes += [f"@attribute class {kind}\n"] * bool(classes)
    file.write(f"@relation voxmine\n\n{''.join(attributes)}\n@data\n".encode())
    for block in blocks:
        last = "?" if block.label is None else block.label if numeric else arff_text(block.label)
        file.writelines(_lines(arff_text(block.file), block, f",{last}" * bool(classes), missing="?"))


def _lines(first: str, block: Block, last: str, *, missing: str) -> Iterator[bytes]:
    pattern = ",%.12g,%.12g" + ",%.7g" * block.values.shape[1]
    for times, values in zip(block.times.tolist(), block.values, strict=True):
        yield f"{first}{(pattern % (*times, *values.tolist())).replace('nan', missing)}{last}\n".encode()


def _parquet(file: IO[bytes], names: list[str], blocks: Iterable[Block], classes: Sequence[str]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from .schemas import float_array, text_array

    types = [pa.string(), pa.float64(), pa.float64(), *[pa.float32()] * (len(names) - 3)]
    schema = pa.schema([*zip(names, types, strict=True), *[("class", pa.string())] * bool(classes)])
    held, cells = list[Block](), 0
    options = {"use_dictionary": names[:1], "write_statistics": names[:3], "compression": {names[0]: "snappy"}}
    with pq.ParquetWriter(file, schema, store_schema=False, **options) as writer:

        def flush() -> None:
            files = text_array([block.file for block in held for _ in range(len(block.times))])
            times, values = np.vstack([block.times for block in held]), np.vstack([block.values for block in held])
            columns = [*times.T, *np.ascontiguousarray(values.T)]
            labels = [[block.label for block in held for _ in range(len(block.times))]] * bool(classes)
            writer.write_batch(pa.RecordBatch.from_arrays([files, *map(float_array, columns), *labels], schema=schema))
            held.clear()

        for block in blocks:
            held.append(block)
            if (cells := cells + block.values.size) >= _GROUP_CELLS:
                flush()
                cells = 0
        if held:
            flush()
