"""What a feature set is: contours of descriptors, and functionals of those contours."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..corpus.errors import VoxmineError, unknown
from .descriptors import DESCRIPTORS, Descriptor
from .functionals import FUNCTIONALS, Functional
from .pitch import PitchRange

FRAMES = ("all", "voiced", "unvoiced")
DEFAULT_PITCH = PitchRange(55, 1000)


@dataclass(frozen=True, eq=False)
class Contour:
    """A descriptor over `frames`, smoothed over three of them, and perhaps differenced. `name` heads its column."""

    name: str
    descriptor: Descriptor
    frames: str = "all"
    delta: bool = False
    smooth: bool = True


class Feature(NamedTuple):
    name: str
    contour: Contour
    functional: Functional


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """`descriptors` are the columns at the descriptor level, and `features` those at the functional level."""

    name: str
    descriptors: tuple[Contour, ...]
    features: tuple[Feature, ...]
    pitch: PitchRange = DEFAULT_PITCH

    @classmethod
    def of(cls, name: str, *groups: Iterable[Feature], pitch: PitchRange = DEFAULT_PITCH) -> "FeatureSet":
        """The set of the given features, whose descriptor level is the contours that they summarise."""
        features = tuple(itertools.chain(*groups))
        if not features:
            raise VoxmineError(f"Feature set {name!r} is empty. Give it descriptors and functionals.")
        seen: set[str] = set()
        for feature in features:
            if feature.name in seen:
                raise VoxmineError(f"Feature set {name!r} declares {feature.name} twice. Remove one.")
            seen.add(feature.name)
        return cls(name, tuple({f.contour.name: f.contour for f in features}.values()), features, pitch)


def contour(
    descriptor: str | Descriptor, name: str | None = None, *, frames: str = "all", delta: bool = False
) -> Contour:
    """A contour of a descriptor, named after it unless `name` is given."""
    if isinstance(descriptor, str):
        descriptor = _look_up("descriptor", descriptor, DESCRIPTORS)
    if frames not in FRAMES:
        raise unknown("choice of frames", frames, FRAMES)
    suffix = {"all": "", "voiced": "V", "unvoiced": "UV"}[frames] + "_sma" + ("_de" if delta else "")
    return Contour(name or descriptor.name + suffix, descriptor, frames, delta)


def summaries(contours: Iterable[str | Contour], functionals: Iterable[str | Functional]) -> list[Feature]:
    """Every functional of every contour, contour by contour."""
    chosen = [_look_up("functional", f, FUNCTIONALS) if isinstance(f, str) else f for f in functionals]
    resolved = [contour(c) if isinstance(c, str) else c for c in contours]
    return [Feature(f"{c.name}_{f.name}", c, f) for c in resolved for f in chosen]


def from_declaration(name: str, declaration: Mapping[str, Any]) -> FeatureSet:
    """A set from its TOML form: a list `features` of groups, and optionally `pitch = [low, high]`."""
    _check_keys(name, declaration, {"features": list, "pitch": list})
    groups = []
    for group in declaration.get("features", []):
        _check_keys(name, group, {"descriptors": list, "functionals": list, "frames": str, "delta": bool})
        options = {"frames": group.get("frames", "all").lower(), "delta": group.get("delta", False)}
        contours = [contour(str(descriptor), **options) for descriptor in group.get("descriptors", [])]
        groups.append(summaries(contours, map(str, group.get("functionals", []))))
    pitch = declaration.get("pitch", [DEFAULT_PITCH.low, DEFAULT_PITCH.high])
    if len(pitch) != 2 or not all(isinstance(hertz, int | float) for hertz in pitch):
        raise VoxmineError(f"Feature set {name!r} has pitch = {pitch!r}. Give two numbers, as in [55, 1000].")
    return FeatureSet.of(name, *groups, pitch=PitchRange(*pitch))


def part_of(base: FeatureSet, name: str, declaration: Mapping[str, Any]) -> FeatureSet:
    """The features of `base` that have one of the `descriptors` and one of the `functionals`, by default any."""
    _check_keys(name, declaration, {"base": str, "descriptors": list, "functionals": list})
    features = base.features
    for kind, name_of in (
        ("descriptor", lambda f: f.contour.descriptor.name),
        ("functional", lambda f: f.functional.name),
    ):
        known = dict.fromkeys(map(name_of, base.features))
        wanted = [str(each) for each in declaration.get(f"{kind}s", known)]
        for each in wanted:
            _look_up(f"{kind} of {base.name}:", each, known)
        features = tuple(feature for feature in features if name_of(feature) in wanted)
    return FeatureSet.of(name, features, pitch=base.pitch)


def _check_keys(name: str, table: object, types: Mapping[str, type]) -> None:
    if not isinstance(table, Mapping):
        raise VoxmineError(f"Feature set {name!r} has {table!r} where a table belongs. Start it with [[features]].")
    for key, value in table.items():
        if not isinstance(value, expected := _look_up(f"key in feature set {name!r}:", key, types)):
            raise VoxmineError(f"Feature set {name!r} has {key} = {value!r}. Give a {expected.__name__}.")


def _look_up(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]
