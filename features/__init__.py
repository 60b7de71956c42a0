"""Samples in, arrays out: speech detection, descriptors, functionals and audio words."""

from typing import TYPE_CHECKING

from ..corpus.lazy import exports

if TYPE_CHECKING:
    from .bag_transformer import BagOfWords
    from .declare import FeatureSet, contour, summaries
    from .descriptors import Descriptor
    from .extraction import extract
    from .functionals import Functional
    from .pitch import PitchRange
    from .plotting import plot
    from .sets import feature_set
    from .transformer import FeatureExtractor

__all__ = [
    "BagOfWords",
    "Descriptor",
    "FeatureExtractor",
    "FeatureSet",
    "Functional",
    "PitchRange",
    "contour",
    "extract",
    "feature_set",
    "plot",
    "summaries",
]
__getattr__ = exports(
    __name__,
    {
        "bag_transformer": ["BagOfWords"],
        "declare": ["FeatureSet", "contour", "summaries"],
        "descriptors": ["Descriptor"],
        "extraction": ["extract"],
        "functionals": ["Functional"],
        "pitch": ["PitchRange"],
        "plotting": ["plot"],
        "sets": ["feature_set"],
        "transformer": ["FeatureExtractor"],
    },
)
