"""Measuring some clips again under other conditions. The rows are kept, so a rerun measures only what is missing."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.places import Places
from ..corpus.settings import Extract
from ..corpus.store import ShardWriter, table_of
from ..corpus.texts import make_texts
from .applying import Gauge
from .compacting import compact
from .conditions import Condition
from .engine import Engine
from .measuring import Outcome, committed, extractor_of, schema_of, write_frames, write_values
from .problems import name_problems
from .sets import SetSpec, features_table
from .visiting import Visit, plan_visits, run_visits, spans_of

_COST_A_SECOND = 6e-3  # seconds of one core, for each condition


@dataclass(frozen=True)
class Copies:
    """Those of one `owner`, a command. `wanted` are the clips for each condition.

    They are measured in `sets`, and the first minute's `frames` of some sets are kept.
    """

    owner: str
    wanted: Mapping[Condition, np.ndarray]
    sets: Sequence[str]
    frames: Sequence[SetSpec] = ()

    def table(self, condition: Condition, original: str) -> str:
        return f"copies/{self.owner}/{condition.key}/{original}"

    def places(self, catalogue: Catalogue, condition: Condition, original: str) -> Places:
        return Places.of(catalogue, self.table(condition, original))

    def tables(self, corpus: Corpus, condition: Condition) -> list[str]:
        originals = [features_table(corpus, name) for name in self.sets] + [f"descriptors/{s.key}" for s in self.frames]
        return [self.table(condition, original) for original in originals]


def measure_copies(catalogue: Catalogue, copies: Copies, engine: Engine | None) -> None:
    """Whatever else their owner had is dropped."""
    corpus, gauge = catalogue.corpus, Gauge.of(catalogue.corpus, copies.sets)
    tables = {condition: copies.tables(corpus, condition) for condition in copies.wanted}
    kept = {table for each in tables.values() for table in each}
    if stale := [shard for shard in corpus.log.shards(f"copies/{copies.owner}") if table_of(shard) not in kept]:
        corpus.log.commit(remove=stale)
    lacking = {
        table: clips[~Places.of(catalogue, table).present[clips]]
        for condition, clips in copies.wanted.items()
        for table in tables[condition]
    }
    catalogue.offer("copied", pa.table({"number": np.unique(np.concatenate([np.empty(0, int), *lacking.values()]))}))
    ids, texts = dict(catalogue.rows("SELECT number, clip_id FROM clips SEMI JOIN copied USING (number)")), {}
    if gauge.counts_text:
        make_texts(catalogue)
        texts = dict(
            catalogue.rows("SELECT clip_id, text FROM texts JOIN clips USING (clip_id) JOIN copied USING (number)")
        )
    todo = {table: {ids[number] for number in numbers.tolist()} for table, numbers in lacking.items()}
    needs = [path for condition in tables for path in condition.needs]
    job, visits = plan_visits(catalogue, "copies", "number IN (FROM copied)", _COST_A_SECOND * len(tables), needs=needs)
    work = functools.partial(_measure, gauge, copies.frames, corpus.settings.extract, tables, todo, texts)
    problems = committed(corpus, run_visits(engine, job, work, visits)).problems
    compact(corpus, kept, engine)
    name_problems(dict.fromkeys(problems), "they have no copies")


@functools.cache
def _schema(width: int) -> pa.Schema:
    return schemas.features_schema([""] * width).remove_metadata()


def _measure(
    gauge: Gauge,
    framed: Sequence[SetSpec],
    settings: Extract,
    tables: Mapping[Condition, Sequence[str]],
    todo: Mapping[str, set[str]],
    texts: Mapping[str, str],
    visits: Sequence[Visit],
) -> Outcome:
    """On a worker. A condition's `tables` are those of the sets, and then those of the frames."""
    outcome, ids, writers = Outcome(), list[tuple[str, str]](), dict[str, ShardWriter]()
    with contextlib.ExitStack() as stack:

        def writer(table: str, schema: pa.Schema) -> ShardWriter:
            return writers.get(table) or writers.setdefault(
                table, stack.enter_context(ShardWriter(gauge.store, table, schema))
            )

        for whole in spans_of(visits, settings.channel, ids, outcome.problems):
            clip = ids[-1][0]
            for condition, names in tables.items():
                if not any(clip in todo[table] for table in names):
                    continue
                with condition.heard(clip, whole, settings.enhance) as span:
                    for table, values in zip(names, gauge(span, texts.get(clip)), strict=False):
                        if clip in todo[table]:
                            write_values(writer(table, _schema(len(values))), ids[-1], values)
                    for table, spec in zip(names[len(gauge.sets) :], framed, strict=True):
                        for first, (frames,) in itertools.islice(extractor_of((spec,), True).frames(span), 1):
                            if clip in todo[table]:
                                write_frames(writer(table, schema_of(spec, "descriptors")), ids[-1], first, frames)
    return Outcome([shard for each in writers.values() for shard in each.shards], outcome.problems, len(ids))
