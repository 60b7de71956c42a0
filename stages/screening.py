"""`screen`: a score for each clip that its voice is synthetic or altered, learnt from copies that are made here."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import Span
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, counted
from ..corpus.splits import Components
from ..corpus.store import Location, Store
from ..features.degrading import roughened
from ..features.forging import FORGERIES, forged
from ..features.traces import HEARD, traces_of
from .compacting import compact
from .engine import Engine
from .measuring import Outcome, committed
from .problems import Problem, name_problems
from .visiting import Visit, plan_visits, run_visits, spans_of

ALTERED = "altered"
_SAMPLE, _LEAST, _OUTGROWN = 600, 20, 4  # clips; a model of a smaller sample is made again at so many times more
_ROUGHENED = 6  # one clip in so many is also shown degraded, so that noise is not taken for forgery
_COST_A_SECOND = 5e-3  # to score; making the copies takes five times as long
REAL = -1  # in place of a forgery's number


@dataclass(frozen=True)
class Screened:
    """`suspect` clips score over a half. `errors` are equal error rates on unseen speakers: in all, and by forgery."""

    clips: int
    suspect: int
    new: int
    sample: int
    speakers: int
    errors: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kinds = ", ".join(f"{kind} {100 * rate:.1f}" for kind, rate in self.errors.items() if kind != "all")
        return (
            f"{self.suspect:,} of {self.clips:,} clips seem altered; {self.new:,} scored now\n"
            f"Equal error rate against voxmine's own copies of {self.sample:,} clips, on {self.speakers:,} unseen "
            f"speakers or recordings: {100 * self.errors['all']:.1f} % ({kinds}). Other synthesisers are missed more."
        )


def screen(corpus: Location, *, again: bool = False, engine: Engine | None = None) -> Screened:
    """Score the clips that have no score. The model is made first if there is none, or `again`.

    It takes most of the corpus for real speech. It is no security control: a forger who wants to pass will.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        facts = [opened.store.read_header(shard) for shard in opened.log.shards("screens")]
        fitting = facts and facts[0]["channel"] == opened.settings.extract.channel and not again
        fitting = fitting and facts[0]["drawn"] * _OUTGROWN > min(catalogue.count, _SAMPLE)
        new = 0 if fitting else _learn(catalogue, engine)
        catalogue.offer_table("screened", "screened", schemas.SCREENED)
        job, visits = plan_visits(catalogue, "screen", "clip_id NOT IN (SELECT clip_id FROM screened)", _COST_A_SECOND)
        (shard,) = opened.log.shards("screens")
        work = functools.partial(_score, opened.store, shard, opened.settings.extract.channel)
        outcome = committed(opened, run_visits(engine, job, work, visits))
        compact(opened, ["screened"], engine)
        catalogue.offer_table("screened", "screened", schemas.SCREENED)
        suspect = catalogue.rows("SELECT count(*) FROM screened SEMI JOIN clips USING (clip_id) WHERE altered > 0.5")
        about = opened.store.read_header(shard)
    name_problems(outcome.problems, "they have no score")
    return Screened(
        catalogue.count, suspect[0][0], new + outcome.clips, about["sample"], about["speakers"], about["errors"]
    )


def _learn(catalogue: Catalogue, engine: Engine | None) -> int:
    """Commit a model, and the scores of its own clips, each from a model that had not heard its speaker."""
    from ..learning.forgery import learn_screen

    corpus = catalogue.corpus
    drawn = f"clip_id IN (SELECT clip_id FROM clips WHERE NOT speechless ORDER BY clip_id LIMIT {_SAMPLE})"
    job, visits = plan_visits(catalogue, "forge", drawn, 5 * _COST_A_SECOND)
    each = int(np.clip(_SAMPLE // 2 // max(catalogue.count, 1), 1, len(FORGERIES)))
    work = functools.partial(_examples, each, corpus.settings.extract.channel)
    found = run_visits(engine, job, work, visits)
    examples = sorted((row for rows in found for row in rows), key=lambda row: row[:3])
    numbers = dict(catalogue.rows(f"SELECT clip_id, number FROM clips WHERE {drawn}"))
    groups = Components.of(catalogue).of_clip[[numbers[clip] for (clip, _), *_ in examples]]
    own = np.array([kind == REAL and not rough for _, kind, rough, _ in examples], bool)
    if own.sum() < _LEAST or len(np.unique(groups)) < 3:
        raise VoxmineError(
            f"{corpus} has the audio of {own.sum()} clips of half a second or more, from "
            f"{counted(len(np.unique(groups)), 'speaker')}. Screening needs {_LEAST} from three: harvest more."
        )
    ids, kinds, _, values = zip(*examples, strict=True)
    model, scores, errors = learn_screen(np.stack(values), np.array(kinds), own, groups)
    facts = {"drawn": len(numbers), "sample": int(own.sum()), "speakers": len(np.unique(groups))}
    named = {"errors": dict(zip(("all", *FORGERIES), errors, strict=False)), "channel": corpus.settings.extract.channel}
    added = corpus.store.write_record("screens", model, facts | named)
    added += _write(corpus.store, [ids[row] for row in np.flatnonzero(own)], scores[own])
    corpus.log.commit(added, corpus.log.shards("screens") + corpus.log.shards("screened"))
    return int(own.sum())


def _examples(
    each: int, channel: int | None, visits: Sequence[Visit]
) -> list[tuple[tuple[str, str], int, bool, np.ndarray]]:
    """On a worker: each clip's ids, the number of a forgery or `REAL`, whether it is degraded, and its traces."""
    ids, rows = list[tuple[str, str]](), []
    for span in spans_of(visits, channel, ids, []):
        samples, rng = np.nan_to_num(span[:HEARD]), np.random.default_rng(turn := int(ids[-1][0], 16))
        if (real := traces_of(samples)) is None:
            continue
        kinds = [(turn + number) % len(FORGERIES) for number in range(each)]
        copies = [(kind, False, forged(samples, list(FORGERIES)[kind], rng)) for kind in kinds]
        copies += [(REAL, True, roughened(samples, rng))] if turn // 7 % _ROUGHENED == 0 else []
        traced = [(REAL, False, real), *((kind, rough, traces_of(copy)) for kind, rough, copy in copies)]
        rows += [(ids[-1], kind, rough, values) for kind, rough, values in traced if values is not None]
    return rows


def _scorer(store: Store, shard: str) -> Callable[[Span], np.ndarray]:
    from ..learning.forgery import RECORDS

    model = store.read_record(shard, RECORDS)
    return lambda span: (
        np.full(1, np.nan) if (values := traces_of(np.nan_to_num(span[:HEARD]))) is None else model(values[None])
    )


def screener(corpus: Corpus) -> Callable[[Span], np.ndarray] | None:
    """For a corpus that has been screened, a function that gives a span's one score, or NaN."""
    return next((_scorer(corpus.store, shard) for shard in corpus.log.shards("screens")), None)


def _score(store: Store, shard: str, channel: int | None, visits: Sequence[Visit]) -> Outcome:
    """On a worker."""
    ids, problems = list[tuple[str, str]](), list[Problem]()
    scores = np.ravel(list(map(_scorer(store, shard), spans_of(visits, channel, ids, problems))))
    return Outcome(_write(store, ids, scores), problems, len(ids))


def _write(store: Store, ids: Sequence[tuple[str, str]], scores: np.ndarray) -> list[str]:
    columns = [[each[0] for each in ids], [each[1] for each in ids], pa.array(scores.astype(float), from_pandas=True)]
    return store.write_shard("screened", schemas.SCREENED, pa.table(columns, schema=schemas.SCREENED))
