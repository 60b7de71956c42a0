"""Arrays and votes in, labels out: models, selection, consensus and certification."""

from typing import TYPE_CHECKING

from ..corpus.lazy import exports

if TYPE_CHECKING:
    from .multitarget import ChainEnsemble, OracleTargets, RelevanceEnsemble, SingleTarget
    from .svm import LinearSVM

__all__ = ["ChainEnsemble", "LinearSVM", "OracleTargets", "RelevanceEnsemble", "SingleTarget"]
__getattr__ = exports(
    __name__,
    {"multitarget": ["ChainEnsemble", "OracleTargets", "RelevanceEnsemble", "SingleTarget"], "svm": ["LinearSVM"]},
)
