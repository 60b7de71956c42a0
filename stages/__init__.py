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
    from .evolving import evolve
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
    from .renewing import rollback
    from .reporting import report
    from .running import run
    from .screening import screen
    from .summarising import status
    from .tabling import bags
    from .transcribing import transcribe
    from .tuning import tune
    from .versions import history

__all__ = [
    "bags",
    "certify",
    "codebook",
    "demo",
    "discover",
    "evaluate",
    "evolve",
    "export",
    "extract",
    "features",
    "fetch_models",
    "forget",
    "grow",
    "harvest",
    "history",
    "import_labels",
    "open_desk",
    "predict",
    "questions",
    "raters",
    "report",
    "rollback",
    "run",
    "screen",
    "status",
    "transcribe",
    "tune",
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
        "evolving": ["evolve"],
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
        "renewing": ["rollback"],
        "reporting": ["report"],
        "summarising": ["status"],
        "running": ["run"],
        "screening": ["screen"],
        "tabling": ["bags"],
        "transcribing": ["transcribe"],
        "tuning": ["tune"],
        "versions": ["history"],
    },
)
