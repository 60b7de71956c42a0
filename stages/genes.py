"""What `evolve` can vary, and the design that a choice of genes stands for."""

import bisect
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..corpus.schemas import digest
from ..corpus.settings import OWN_MODEL
from ..features.declare import Feature
from ..features.sets import feature_set
from ..features.statistics import FAMILIES
from .sets import BAGS, DEFAULT

WIDE = "compare"  # the set of which any descriptors and functionals can be kept
EVOLVED = "evolved-"  # how the name of such a part begins
_WORDS = (0, 250, 500, 1000, 2000)
_DESCRIPTORS = {
    "energy": ("loudness", "rastaLoudness", "rms", "zeroCrossings"),
    "bands": ("rasta[",),
    "cepstra": ("mfcc[",),
    "voicing": ("F0", "voicing", "jitter", "shimmer", "HNR"),
    "spectral shape": ("",),
}  # by how their names begin

Genes = Mapping[str, Any]


def _families(feature: Feature) -> tuple[str, str]:
    descriptor = next(
        name for name, starts in _DESCRIPTORS.items() if feature.contour.descriptor.name.startswith(starts)
    )
    assert isinstance(feature.functional.compute, int)
    return f"descriptors {descriptor}", f"functionals {bisect.bisect(FAMILIES, feature.functional.compute)}"


def choices(sets: Sequence[str], *, words: bool) -> dict[str, tuple[Any, ...]]:
    """Each gene's, with the plain one first. `sets` can be taken or left; with `words`, codebooks can be learnt."""
    families = sorted({family for feature in feature_set(WIDE).features for family in _families(feature)})
    models = (OWN_MODEL, "svm", "knn", "forest", *["mlp"] * bool(importlib.util.find_spec("torch")))
    return (
        {f"set {name}": (name == DEFAULT, name != DEFAULT) for name in sets}
        | dict.fromkeys(families, (True, False))
        | {"words": _WORDS if words else (0,), "model": models, "select": (1, 0.3, 0.1)}
        | {"kernel": ("linear", "gaussian", "polynomial"), "neighbours": (15, 5, 45)}
        | {"layers": (2, 1, 3), "units": (128, 32, 64, 256), "dropout": (0.3, 0.1, 0.5)}
    )


def founders(genes: Mapping[str, Sequence[Any]]) -> Iterator[Genes]:
    """What a researcher would try first. The rest of the first generation is drawn at random."""
    plain, words = {name: each[0] for name, each in genes.items()}, min(genes["words"], key=lambda n: abs(n - 1000))
    every = {name: True for name in genes if name.startswith("set ")}
    wide = dict.fromkeys(every, False) | {f"set {WIDE}": True}
    svm = {"model": "svm"} if "svm" in genes["model"] else {}
    for changes in (every | {"words": words}, wide, every, {"words": words}, wide | svm, {}):
        yield plain | changes


@dataclass(frozen=True)
class Design:
    """A `model` on whole `sets`, on the `columns` of the wide one, and on bags of so many `words`."""

    model: str
    sets: tuple[str, ...]
    columns: tuple[int, ...]
    words: int

    @classmethod
    def of(cls, genes: Genes) -> "Design":
        sets = [name.removeprefix("set ") for name, taken in genes.items() if name.startswith("set ") and taken]
        features = feature_set(WIDE).features if WIDE in sets else ()
        columns = [place for place, feature in enumerate(features) if all(genes[name] for name in _families(feature))]
        if len(columns) < len(features):
            sets.remove(WIDE)
        else:
            columns = []
        own = {"svm": ["kernel"], "knn": ["neighbours"], "mlp": ["layers", "units", "dropout"]}.get(genes["model"], [])
        own += ["select"] * (genes["select"] < 1 and genes["model"] != OWN_MODEL)
        model = genes["model"] + ":" * bool(own) + ",".join(f"{name}={genes[name]}" for name in own)
        return cls(
            model, tuple(sets or [DEFAULT] * (not columns and not genes["words"])), tuple(columns), genes["words"]
        )

    @property
    def part(self) -> dict[str, dict[str, Any]]:
        """The declaration of the set that its `columns` are, by name; or nothing."""
        features = [feature_set(WIDE).features[column] for column in self.columns]
        declaration = {
            "base": WIDE,
            "descriptors": list(dict.fromkeys(feature.contour.descriptor.name for feature in features)),
            "functionals": list(dict.fromkeys(feature.functional.name for feature in features)),
        }
        return {EVOLVED + digest(declaration, length=6): declaration} if features else {}

    @property
    def every_set(self) -> list[str]:
        return [*self.sets, *self.part, *[BAGS] * bool(self.words)]

    def __str__(self) -> str:
        part = [f"{len(self.columns):,} features of {WIDE}"] * bool(self.columns)
        return (
            f"{self.model} on {' + '.join([*self.sets, *part, *[f'bags of {self.words:,} words'] * bool(self.words)])}"
        )
