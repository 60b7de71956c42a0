"""All that is needed to label new features with one attribute, and its form as plain arrays."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from .blending import Blend
from .hearsay import Hearsay
from .model import Calibration, Expansion, Model
from .outcomes import Outcomes
from .process import Kernel
from .space import Basis, Points, Scale
from .targets import Classes, Numbers, Tags


@dataclass(frozen=True)
class Space:
    """A scale for each set, and a basis for each view."""

    scales: tuple[Scale, ...]
    bases: tuple[Basis, ...]


@dataclass(frozen=True)
class Labeller:
    """`together` needs several clips of a speaker, and is None if the corpus has none; `alone` takes any clip."""

    space: Space
    together: Model | Blend | None
    alone: Model | Blend


_RECORDS = {
    record.__name__: record
    for records in (
        (Basis, Points, Scale, Space, Classes, Numbers, Tags),
        (Calibration, Expansion, Kernel, Model, Blend, Hearsay, Outcomes, Labeller),
    )
    for record in records
}


def to_arrays(labeller: Labeller) -> tuple[dict[str, np.ndarray], Any]:
    """Its arrays by name, and a description in JSON's terms of how they fit together."""
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if dataclasses.is_dataclass(value):
            return {"record": type(value).__name__, "fields": {k: describe(v) for k, v in vars(value).items()}}
        return [describe(item) for item in value] if isinstance(value, tuple) else value

    return arrays, describe(labeller)


def from_arrays(arrays: dict[str, np.ndarray], description: Any) -> Any:
    """The reverse. Only our own records can be made, so a stored model cannot run code."""
    if isinstance(description, list):
        return tuple(from_arrays(arrays, item) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    fields = {name: from_arrays(arrays, value) for name, value in description["fields"].items()}
    return _RECORDS[description["record"]](**fields)
