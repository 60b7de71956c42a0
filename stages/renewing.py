"""Bringing a corpus up to settings that a command has changed; and `models rollback`."""

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.store import Location
from .bagging import codebook
from .engine import Engine
from .extracting import extract
from .growing import grow
from .sets import BAGS
from .versions import History, history, restore_version


def renew(corpus: Location, engine: Engine | None) -> None:
    """Measure what is missing, and grow the labels if they have been grown before. `run` would do as much."""
    before = Corpus(corpus)
    extract(corpus, bags=False, engine=engine)
    if before.log.shards("codebooks") or BAGS in (*before.settings.grow.sets, *before.settings.extract.sets):
        codebook(corpus, engine=engine)
    if before.log.shards("models"):
        grow(corpus, engine=engine)


def rollback(corpus: Location, *, to: int | None = None, engine: Engine | None = None) -> History:
    """Return to the models of an earlier version, by default the last, with its settings, labels and certificates.

    Answers stay. The models label whatever has come since, and are on hold until `grow(hold=False)`.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        restore_version(catalogue, to)
    renew(corpus, engine)
    return history(corpus)
