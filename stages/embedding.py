"""The set `whisper` of a corpus: each clip's embedding by its recorded encoder."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.store import ShardWriter, Store
from .engine import Engine, run_job
from .measuring import Outcome
from .sets import WHISPER, features_table
from .visiting import Visit, plan_visits, spans_of, stored_folder

if TYPE_CHECKING:
    from ..features.encoders import Encoder

_COST_A_SECOND = 0.015  # seconds of one core


def embed_missing(catalogue: Catalogue, engine: Engine | None) -> Iterator[Outcome]:
    corpus, table = catalogue.corpus, features_table(catalogue.corpus, WHISPER)
    catalogue.offer_table("embedded", table, schemas.MEASURED)
    job, visits = plan_visits(catalogue, "embed", "clip_id NOT IN (SELECT clip_id FROM embedded)", _COST_A_SECOND)
    settings = corpus.settings.extract
    work = functools.partial(_embed, corpus.store, table, str(settings.encoder), settings.channel)
    return run_job(engine, job, work, visits, weight=lambda visit: visit.seconds)


def encoder_in(store: Store, name: str) -> "Encoder":
    folder = stored_folder(store, name)
    from ..features.encoders import load_encoder

    return load_encoder(folder)


def _embed(store: Store, table: str, model: str, channel: int | None, visits: Sequence[Visit]) -> Outcome:
    """On a worker."""
    encoder, outcome, ids = encoder_in(store, model), Outcome(), list[tuple[str, str]]()
    with ShardWriter(store, table, schemas.features_schema(encoder.names)) as writer:
        for number, values in enumerate(encoder(spans_of(visits, channel, ids, outcome.problems))):
            columns = [*(schemas.text_array([text]) for text in ids[number]), schemas.vectors(values[np.newaxis])]
            writer.add(pa.Table.from_arrays(columns, schema=writer.schema))
    return Outcome(writer.shards, outcome.problems, len(ids))
