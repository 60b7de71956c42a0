"""One function for each command. The heavy ones hand their batches to an `engine`, or with none run in this process."""

from typing import TYPE_CHECKING

from ..corpus.lazy import exports

if TYPE_CHECKING:
    from .bagging import codebook
    from .certifying import certify
    from .demonstrating import demo
    from .discovering import discover
    from .evaluating import evaluate
    from .exporting import export
    from .extracting import extract, fetch_models
    from .featuring import features
    from .forgetting import forget
    from .growing import grow
    from .harvesting import harvest
    from .importing import import_labels
    from .predicting import predict
    from .queueing import questions
    from .reporting import status
    from .running import run

__all__ = [
    "certify",
    "codebook",
    "demo",
    "discover",
    "evaluate",
    "export",
    "extract",
    "features",
    "fetch_models",
    "forget",
    "grow",
    "harvest",
    "import_labels",
    "predict",
    "questions",
    "run",
    "status",
]
__getattr__ = exports(
    __name__,
    {
        "bagging": ["codebook"],
        "certifying": ["certify"],
        "demonstrating": ["demo"],
        "discovering": ["discover"],
        "evaluating": ["evaluate"],
        "exporting": ["export"],
        "extracting": ["extract", "fetch_models"],
        "featuring": ["features"],
        "forgetting": ["forget"],
        "growing": ["grow"],
        "harvesting": ["harvest"],
        "importing": ["import_labels"],
        "predicting": ["predict"],
        "queueing": ["questions"],
        "reporting": ["status"],
        "running": ["run"],
    },
)
