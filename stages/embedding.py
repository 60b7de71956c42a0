"""The set `whisper` of a corpus: each clip's embedding by its recorded encoder."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.settings import Extract
from ..corpus.store import ShardWriter, Store
from ..features.pretrained import require_whisper
from .engine import Engine
from .lodging import stored_folder
from .measuring import Outcome, write_values
from .sets import WHISPER, features_table
from .visiting import Visit, plan_visits, run_visits, spans_of

if TYPE_CHECKING:
    from ..features.encoders import Encoder

_COST_A_SECOND = 0.015  # seconds of one core


def embed_missing(catalogue: Catalogue, engine: Engine | None) -> Iterator[Outcome]:
    corpus, table = catalogue.corpus, features_table(catalogue.corpus, WHISPER)
    catalogue.offer_table("embedded", table, schemas.MEASURED)
    job, visits = plan_visits(catalogue, "embed", "clip_id NOT IN (SELECT clip_id FROM embedded)", _COST_A_SECOND)
    if job.amount:
        require_whisper()
    settings = corpus.settings.extract
    work = functools.partial(_embed, corpus.store, table, str(settings.encoder), settings)
    return run_visits(engine, job, work, visits)


def encoder_in(store: Store, name: str) -> "Encoder":
    folder = stored_folder(store, name)
    from ..features.encoders import load_encoder

    return load_encoder(folder)


def _embed(store: Store, table: str, model: str, settings: Extract, visits: Sequence[Visit]) -> Outcome:
    """On a worker."""
    encoder, outcome, ids = encoder_in(store, model), Outcome(), list[tuple[str, str]]()
    with ShardWriter(store, table, schemas.features_schema(encoder.names)) as writer:
        spans = spans_of(visits, settings.channel, ids, outcome.problems, settings.enhance)
        for number, values in enumerate(encoder(spans)):
            write_values(writer, ids[number], values)
    return Outcome(writer.shards, outcome.problems, len(ids))
