"""Frozen records of arrays, such as models and codebooks, as a table of float32 arrays with a JSON header."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from .schemas import ARRAYS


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


def header_of(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads(schema.metadata[b"header"]))
