"""One function for each command. The heavy ones hand their batches to an `engine`, or with none run in this process."""

from typing import TYPE_CHECKING

from ..corpus.lazy import exports

if TYPE_CHECKING:
    from .annotating import open_desk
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
    from .rating import raters
    from .reporting import report
    from .running import run
    from .summarising import status
    from .tabling import bags
    from .transcribing import transcribe

__all__ = [
    "bags",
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
    "open_desk",
    "predict",
    "questions",
    "raters",
    "report",
    "run",
    "status",
    "transcribe",
]
__getattr__ = exports(
    __name__,
    {
        "annotating": ["open_desk"],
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
        "rating": ["raters"],
        "reporting": ["report"],
        "summarising": ["status"],
        "running": ["run"],
        "tabling": ["bags"],
        "transcribing": ["transcribe"],
    },
)
