"""Arrays and votes in, labels out: models, selection, consensus and certification."""

from typing import TYPE_CHECKING

from ..corpus.lazy import exports

if TYPE_CHECKING:
    from .classic import KNN, Bayes, Forest
    from .decoders import load_decoder
    from .markov import HMM
    from .multitarget import ChainEnsemble, OracleTargets, RelevanceEnsemble, SingleTarget
    from .networks import LSTM, MLP, EndToEnd
    from .svm import SVM

__all__ = [
    "HMM",
    "KNN",
    "LSTM",
    "MLP",
    "SVM",
    "Bayes",
    "ChainEnsemble",
    "EndToEnd",
    "Forest",
    "OracleTargets",
    "RelevanceEnsemble",
    "SingleTarget",
    "load_decoder",
]
__getattr__ = exports(
    __name__,
    {
        "multitarget": ["ChainEnsemble", "OracleTargets", "RelevanceEnsemble", "SingleTarget"],
        "svm": ["SVM"],
        "classic": ["KNN", "Bayes", "Forest"],
        "decoders": ["load_decoder"],
        "markov": ["HMM"],
        "networks": ["LSTM", "MLP", "EndToEnd"],
    },
)
