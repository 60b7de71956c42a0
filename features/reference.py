"""The reference page, made from the declarations: `python -m voxmine.features.reference`."""

import itertools
from collections.abc import Iterator, Sequence

from ..corpus.printing import markdown_table
from .declare import Contour, FeatureSet
from .descriptors import DESCRIPTORS
from .functionals import FUNCTIONALS
from .sets import STANDARD

_HEAD = """# Feature reference

Generated from the declarations by `make docs`. [Features](features.md) explains frames, smoothing and NaN.

## Descriptors

Spectral descriptors use the power spectrum of a 20 ms Hamming frame less its mean: 256 bins of 31.25 Hz that add up
to the frame's mean square. Before a logarithm, each bin gets the power of 16-bit rounding noise added."""
_FUNCTIONALS = """## Functionals

They take a contour's defined values. No step, segment, peak or slope reaches across undefined frames, but the
predictor takes the values as one series. `x` is the contour's unit."""
_DEFINED = {"level": "always", "shape": "above -100 dB", "voice": "voiced frames"}


def reference_page() -> str:
    alike = itertools.groupby(DESCRIPTORS.values(), key=lambda descriptor: descriptor.definition)
    descriptors = [
        (
            _span([d.name for d in group]),
            group[0].unit,
            "always" if group[0].name == "voicing" else _DEFINED[group[0].kind],
            text,
        )
        for text, group in ((text, list(group)) for text, group in alike)
    ]
    functionals = [
        (f"`{functional.name}`", functional.unit, functional.definition) for functional in FUNCTIONALS.values()
    ]
    parts = [_HEAD, markdown_table(("Descriptor", "Unit", "Defined", "Definition"), descriptors)]
    parts += [_FUNCTIONALS, markdown_table(("Functional", "Unit", "Definition"), functionals)]
    return "\n\n".join([*parts, *(part for make in STANDARD.values() for part in _set(make()))]) + "\n"


def _set(features: FeatureSet) -> Iterator[str]:
    yield f"## `{features.name}`"
    yield (
        f"{len(features.descriptors)} descriptors and {len(features.features):,} functionals, with pitch from "
        f"{features.pitch.low:g} to {features.pitch.high:g} Hz. A column is named `CONTOUR_FUNCTIONAL`."
    )
    of_contour: dict[Contour, list[str]] = {}
    renamed = []
    for name, contour, functional in features.features:
        if name == f"{contour.name}_{functional.name}":
            of_contour.setdefault(contour, []).append(f"`{functional.name}`")
        else:
            renamed.append((f"`{name}`", f"`{functional.name}` of {_source(contour)}"))
    groups: dict[str, list[Contour]] = {}
    for contour, names in of_contour.items():
        groups.setdefault(", ".join(names), []).append(contour)
    for names_text, contours in groups.items():
        yield f"{names_text}, of:"
        runs = (list(run) for _, run in itertools.groupby(contours, key=lambda c: c.name.partition("[")[0]))
        yield markdown_table(("Contour", "From"), ((_span([c.name for c in run]), _source(*run)) for run in runs))
    if renamed:
        yield "Columns with names of their own:"
        yield markdown_table(("Column", "Is"), renamed)


def _source(*contours: Contour) -> str:
    first, names = contours[0], _span([contour.descriptor.name for contour in contours])
    frames = "" if first.frames == "all" else f" in {first.frames} frames"
    return "the delta of " * first.delta + names + frames + ", unsmoothed" * (not first.smooth)


def _span(names: Sequence[str]) -> str:
    return f"`{names[0]}` to `{names[-1]}`" if len(names) > 3 else ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    print(reference_page(), end="")
