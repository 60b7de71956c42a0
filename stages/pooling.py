"""Reading features for learning: speakers' clips stay together, and only a bounded pool ever reaches the driver."""

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError
from ..corpus.places import Places
from ..corpus.store import Store
from ..learning.labeller import Space
from ..learning.space import GROUP, Basis, Points, Scale, moved_like, project, within_groups
from .engine import Engine, Job, run_job
from .evidence import groups_of
from .sets import feature_names, features_table

log = logging.getLogger(__name__)

_CHUNK = 200  # clips of a speaker that are standardised together
_CELLS = 8_000_000  # feature values that a task holds
_SCALE_FROM, _BASIS_FROM = 1500, 2000  # clips
COST_A_CELL = 2e-8  # seconds


@dataclass(frozen=True)
class Sheet:
    """Whole chunks of clips, by number, with where their features lie: all that a worker needs to read them."""

    store: Store
    widths: tuple[int, ...]
    places: tuple[Places, ...]
    clips: np.ndarray
    chunks: np.ndarray

    def features(self) -> Iterator[np.ndarray]:
        return read_sets(self.store, self.places, self.widths)


def read_sets(store: Store, places: Sequence[Places], widths: Sequence[int]) -> Iterator[np.ndarray]:
    return (each.read(store, width) for each, width in zip(places, widths, strict=True))


@dataclass(frozen=True)
class Views:
    """Standardised features, a matrix a set: of clips as they are, of clips within their chunk, and of chunks."""

    plain: list[np.ndarray]
    relative: list[np.ndarray]
    means: list[np.ndarray]

    @classmethod
    def of(cls, scales: Sequence[Scale], features: Iterator[np.ndarray], chunks: np.ndarray) -> "Views":
        plain = [scale(values) for scale, values in zip(scales, features, strict=True)]
        relative, means = zip(*(within_groups(scores, chunks) for scores in plain), strict=True)
        return cls(plain, list(relative), list(means))

    def take(self, clips: np.ndarray) -> "Views":
        return Views([view[clips] for view in self.plain], [view[clips] for view in self.relative], self.means)

    def moved_to(self, scales: Sequence[Scale], features: Iterator[np.ndarray]) -> "Views":
        """Those of degraded copies of the clips, which have these `features`."""
        plain = [scale(values) for scale, values in zip(scales, features, strict=True)]
        return Views(plain, list(map(moved_like, self.relative, self.plain, plain)), [])

    def space(self, scales: Sequence[Scale], largest_chunk: int) -> Space:
        rows = np.random.default_rng(0).permutation(len(self.plain[0]))[:_BASIS_FROM]
        views = self.plain + self.relative * bool(largest_chunk >= GROUP)
        return Space(tuple(scales), tuple(Basis.of(view[rows]) for view in views))

    def clips(self, space: Space) -> Points:
        return project(space.bases, self.plain + self.relative, len(self.plain))

    def speakers(self, space: Space) -> Points:
        return project(space.bases, self.means, len(self.plain))


class Layout:
    """The clips that have all of `sets`, in chunks: a speaker's clips, or where none is known a recording's.

    `chunk` is each clip's, or -1; `speaker` is the number of the first clip of each clip's speaker or recording.
    """

    def __init__(self, catalogue: Catalogue, sets: Sequence[str]) -> None:
        corpus = catalogue.corpus
        self.corpus, self.store, self.sets = corpus, corpus.store, tuple(sets)
        self.places = tuple(Places.of(catalogue, features_table(corpus, name)) for name in sets)
        self.widths = tuple(len(feature_names(corpus, name)) for name in sets)
        self.speaker = groups_of(catalogue, "speaker_key", "recording_id")
        self.named = catalogue.query("SELECT speaker IS NOT NULL AS named FROM clips ORDER BY number")[
            "named"
        ].to_numpy()
        present = np.flatnonzero(np.all([places.present for places in self.places], axis=0))
        if not len(present):
            raise VoxmineError(f"No clip has all of {', '.join(sets)}. Run `voxmine extract` and `voxmine codebook`.")
        if lacking := catalogue.count - len(present):
            log.warning("%d clips lack one of %s, and are left out. Run `voxmine extract`.", lacking, ", ".join(sets))
        self.order = present[np.argsort(self.speaker[present], kind="stable")]
        self.chunk = np.full(catalogue.count, -1)
        self.chunk[self.order] = chunks_of(self.speaker[self.order])
        self.sizes = np.bincount(self.chunk[self.order])
        self.starts = np.cumsum(self.sizes) - self.sizes

    @functools.cached_property
    def position(self) -> np.ndarray:
        """Each clip's place in `order`."""
        position = np.full(len(self.chunk), -2, np.int32)
        position[self.order] = np.arange(len(self.order))
        return position

    def clips_of(self, chunk: int) -> np.ndarray:
        return self.order[self.starts[chunk] : self.starts[chunk] + self.sizes[chunk]]

    def sheet(self, clips: np.ndarray) -> Sheet:
        return Sheet(
            self.store, self.widths, tuple(places.take(clips) for places in self.places), clips, self.chunk[clips]
        )

    def sheets(self, chunks: np.ndarray) -> Iterator[Sheet]:
        """The given chunks, in order, a task's worth at a time."""
        return map(self.sheet, self.parts(chunks, 20_000))

    def parts(self, chunks: np.ndarray, most: int) -> Iterator[np.ndarray]:
        """Their clips, about `most` at a time, or fewer if their features are wide."""
        clips = self.order[np.isin(self.chunk[self.order], chunks)]
        tasks = (np.cumsum(self.sizes[chunks]) - 1) // min(max(_CELLS // sum(self.widths), _CHUNK), most)
        cuts = np.flatnonzero(np.diff(np.repeat(tasks, self.sizes[chunks]))) + 1
        return (part for part in np.split(clips, cuts) if len(part))

    def job(self, name: str, chunks: np.ndarray, cost_a_clip: float = 0) -> Job:
        count = int(self.sizes[chunks].sum())
        return Job(name, count, "clips", count * (sum(self.widths) * COST_A_CELL + cost_a_clip), self.corpus)


def chunks_of(speakers: np.ndarray) -> np.ndarray:
    """Number the runs of equal values, dividing long ones evenly."""
    starts = np.flatnonzero(np.diff(speakers, prepend=speakers[:1] - 1))
    sizes = np.diff(starts, append=len(speakers))
    parts = -(-sizes // _CHUNK)
    within = (np.arange(len(speakers)) - np.repeat(starts, sizes)) * np.repeat(parts, sizes) // np.repeat(sizes, sizes)
    return np.repeat(np.cumsum(parts) - parts, sizes) + within


@dataclass(frozen=True)
class Gathered:
    """The points of some clips and of some chunks' means, each in the order of their numbers."""

    space: Space
    clips: np.ndarray
    clip_points: Points
    chunks: np.ndarray
    chunk_points: Points


def gather(layout: Layout, clips: np.ndarray, chunks: np.ndarray, engine: Engine | None) -> Gathered:
    """Make a space from `clips`, which should be a fair sample for the most part, and place them and `chunks` in it."""
    rng = np.random.default_rng(0)
    sample = layout.sheet(np.sort(rng.permutation(clips)[:_SCALE_FROM]))
    (scales,) = run_job(engine, Job("scales", 1, "samples", 0, layout.corpus), _scales, [sample])
    views = views_of(layout, scales, clips, chunks, engine)
    space = views.space(scales, layout.sizes.max())
    return Gathered(space, np.unique(clips), views.clips(space), np.unique(chunks), views.speakers(space))


def views_of(
    layout: Layout, scales: Sequence[Scale], clips: np.ndarray, chunks: np.ndarray, engine: Engine | None
) -> Views:
    """Of some clips and chunks, each in the order of their numbers."""
    needed = np.union1d(layout.chunk[clips], chunks)
    work = functools.partial(_views, scales, clips, chunks)
    parts = list(
        run_job(engine, layout.job("pool", needed), work, layout.sheets(needed), weight=clip_count, alone=True)
    )
    clips, chunks = (np.concatenate([part[i] for part in parts]) for i in (0, 1))

    def joined(field: str, numbers: np.ndarray) -> list[np.ndarray]:
        matrices = zip(*(getattr(part[2], field) for part in parts), strict=True)
        return [np.concatenate(of_set)[np.argsort(numbers)] for of_set in matrices]

    relative = joined("relative", clips) if layout.sizes.max() >= GROUP else []
    return Views(joined("plain", clips), relative, joined("means", chunks))


def clip_count(sheet: Sheet) -> int:
    return len(sheet.clips)


def _scales(batch: Sequence[Sheet]) -> tuple[Scale, ...]:
    return tuple(map(Scale.of, batch[0].features()))


def _views(
    scales: Sequence[Scale], clips: np.ndarray, chunks: np.ndarray, batch: Sequence[Sheet]
) -> tuple[np.ndarray, np.ndarray, Views]:
    (sheet,) = batch
    views, own = Views.of(scales, sheet.features(), sheet.chunks), np.unique(sheet.chunks)
    rows, means = np.isin(sheet.clips, clips), np.isin(own, chunks)
    kept = Views([v[rows] for v in views.plain], [v[rows] for v in views.relative], [v[means] for v in views.means])
    return sheet.clips[rows], own[means], kept
