"""Frozen records of arrays, such as models and codebooks, as a table of float32 arrays with a JSON header."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .errors import VoxmineError
from .schemas import ARRAYS
from .sheets import replacing
from .text import read_bytes

Built = TypeVar("Built")


def to_table(record: object, header: Mapping[str, Any]) -> pa.Table:
    """The header gains `model`, which says how the arrays fit together."""
    arrays: list[np.ndarray] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"array": str(len(arrays) - 1)} | ({"whole": True} if value.dtype.kind in "iu" else {})
        if isinstance(value, msgspec.Struct):
            return {"record": type(value).__name__, "settings": msgspec.structs.asdict(value)}
        if dataclasses.is_dataclass(value):
            fields = {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"record": type(value).__name__, "fields": fields}
        return [describe(item) for item in value] if isinstance(value, tuple) else value

    schema = ARRAYS.with_metadata({"header": json.dumps({"model": describe(record), **header})})
    values = [np.asarray(array, np.float32).ravel() for array in arrays]
    return pa.table([list(map(str, range(len(arrays)))), [array.shape for array in arrays], values], schema=schema)


def from_table(table: pa.Table, kinds: Iterable[type]) -> Any:
    """The reverse. Only records of the given `kinds` can be made, so a stored one cannot run code."""
    rows = zip(table["name"].to_pylist(), table["shape"].to_pylist(), table["values"], strict=True)
    arrays = {name: values.values.to_numpy().reshape(shape) for name, shape, values in rows}
    named = {kind.__name__: kind for kind in kinds}

    def build(description: Any) -> Any:
        if isinstance(description, list):
            return tuple(map(build, description))
        if not isinstance(description, dict):
            return description
        if "array" in description:
            return arrays[description["array"]].astype(int if "whole" in description else np.float32)
        if "settings" in description:
            return msgspec.convert(description["settings"], named[description["record"]])
        return named[description["record"]](**{name: build(value) for name, value in description["fields"].items()})

    return build(header_of(table.schema)["model"])


def write_record(path: str | os.PathLike[str], record: object, header: Mapping[str, Any]) -> None:
    """As a file of its own."""
    with replacing(os.fspath(path)) as file:
        pq.write_table(to_table(record, header), file)


def read_record(
    path: str | os.PathLike[str], kinds: Iterable[type], build: Callable[[Any, dict[str, Any]], Built], expected: str
) -> Built:
    """`build` of the record and the header. `expected` says what the file should be, and how to get one."""
    data = read_bytes(path)
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        return build(from_table(table, kinds), header_of(table.schema))
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError, AttributeError):
        raise VoxmineError(f"{path} is not {expected}.") from None


def header_of(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads(schema.metadata[b"header"]))
