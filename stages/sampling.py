"""A codebook's sample, in parts that workers draw from the descriptor shards and then read again at every step."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.corpus import Corpus
from ..corpus.places import Places
from ..corpus.settings import Bagging
from ..corpus.store import Store
from ..features.codebooks import SIZE, Draw, thinned
from .engine import Engine, Job, run_job
from .progress import Progress

_DRAWN_TOGETHER = 8  # parts, whose clips share the reading of row groups
_COST_A_CLIP, _COST_A_WORD = 1e-3, 1.5e-5  # seconds to draw one; and for one word and one part

Part = Callable[[], Any]  # reads its contents, on a worker


class Surveyor:
    """A `Survey` on an engine. The shards of its parts are never committed."""

    def __init__(
        self, corpus: Corpus, places: Places, settings: Bagging, engine: Engine | None, progress: Progress
    ) -> None:
        self.corpus, self.places, self.settings, self.engine, self.progress = corpus, places, settings, engine, progress
        self.shards: list[str] = []

    def drawn(self, draw: Draw) -> list[Part]:
        store = self.corpus.store
        sets = [draw.parts[first : first + _DRAWN_TOGETHER] for first in range(0, len(draw.parts), _DRAWN_TOGETHER)]
        tasks = [(self.places.take(np.concatenate(parts)), list(map(len, parts))) for parts in sets]
        work, cost = functools.partial(_draw, store, draw.each, self.settings), sum(map(len, draw.parts)) * _COST_A_CLIP
        shards = [shard for of_task in self._in_order(work, tasks, cost) for shard in of_task]
        self.shards += shards
        return [functools.partial(_units, store, shard) for shard in shards]

    def whole(self, clips: np.ndarray) -> Part:
        return functools.partial(_first_minutes, self.corpus.store, self.places.take(clips))

    def __call__(self, function: Callable[[Any], Any], parts: Sequence[Part], /) -> Iterator[Any]:
        words = (self.settings.size or SIZE) * self.settings.states
        cost = len(parts) * words * _COST_A_WORD * math.ceil(words / SIZE / 3)
        return self._in_order(functools.partial(_of_contents, function), parts, cost)

    def _in_order(self, function: Callable[[Any], Any], items: Sequence[Any], cost: float) -> Iterator[Any]:
        """Sums come out the same, whichever worker is first."""
        job, work = Job("codebook", len(items), "parts", cost, self.corpus), functools.partial(_numbered, function)
        ready, turn = dict[int, Any](), 0
        for results in run_job(self.engine, job, work, enumerate(items), progress=self.progress):
            ready |= results
            while turn in ready:
                yield ready.pop(turn)
                turn += 1


@contextlib.contextmanager
def surveying(corpus: Corpus, places: Places, settings: Bagging, engine: Engine | None) -> Iterator[Surveyor]:
    with Progress("codebook", None, "parts", corpus) as progress:
        surveyor = Surveyor(corpus, places, settings, engine, progress)
        try:
            yield surveyor
        finally:
            corpus.store.remove(surveyor.shards)


def _numbered(function: Callable[[Any], Any], batch: Sequence[tuple[int, Any]]) -> dict[int, Any]:
    return {number: function(item) for number, item in batch}


def _of_contents(function: Callable[[Any], Any], part: Part) -> Any:
    return function(part())


def _first_minutes(
    store: Store, places: Places, keep: Callable[[np.ndarray], np.ndarray] = np.array
) -> list[np.ndarray]:
    clips = dict[int, np.ndarray]()
    for positions, cells in places.rows(store, "frames"):
        clips |= {position: keep(schemas.matrix(cell.values)) for position, cell in zip(positions, cells, strict=True)}
    return [clips[position] for position in sorted(clips)]


def _draw(store: Store, each: int, settings: Bagging, task: tuple[Places, list[int]]) -> list[str]:
    places, lengths = task
    clips, shards = _first_minutes(store, places, lambda frames: thinned(frames, each, settings)), list[str]()
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        units = pa.table({"values": schemas.vectors(np.concatenate(clips[end - length : end]))})
        shards += store.write_shard("samples", units.schema, units)
    return shards


def _units(store: Store, shard: str) -> np.ndarray:
    return np.array(schemas.matrix(store.read_shard(shard)["values"]))
