"""One attribute in one pass of `grow`: which clips its pool holds, its learner, and its final models."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ..learning.ballots import Ballots
from ..learning.blending import Blender, guess_with
from ..learning.consensus import HUMAN, Labels
from ..learning.instances import Bag
from ..learning.labeller import Labeller
from ..learning.loop import Learner
from ..learning.model import Pool
from ..learning.space import GROUP, Points, unit
from ..learning.targets import Guesses
from .evidence import Evidence
from .guessing import Subjects, barred_classes, subjects_of
from .pooling import Gathered, Layout

WHOLE_UP_TO = 3000  # a corpus of more clips is learnt from through a pool
POOL, MOST_LABELS = 2000, 3000
_A_SPEAKER = 5  # clips that each labelled speaker gives to the model for single clips


def fair_sample(layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """Clips for the pool. They come a few to a chunk, since all of a chunk must be read to place one of its clips."""
    if len(layout.order) <= WHOLE_UP_TO:
        return np.sort(layout.order)
    chunks = np.argsort(rng.exponential(size=len(layout.sizes)) / layout.sizes)
    chunks = chunks[: max(POOL // _A_SPEAKER, np.cumsum(layout.sizes[chunks]).searchsorted(POOL) + 1)]
    clips = layout.order[np.isin(layout.chunk[layout.order], chunks)]
    return np.sort(clips[np.argsort(rng.exponential(size=len(clips)) * layout.sizes[layout.chunk[clips]])[:POOL]])


class Lesson:
    """An item is what has one value: a clip, or for a speaker's attribute a known speaker, as its first clip."""

    def __init__(
        self, evidence: Evidence, ballots: Ballots | None, layout: Layout, sample: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.evidence, self.attribute, self.layout, self.ballots = evidence, evidence.attribute, layout, ballots
        grown = evidence.grown().labels
        self.labels = labels = evidence.labels()
        self.pooled = layout.named & (self.attribute.level == "speaker")
        present = np.sort(layout.order)
        _, first, which = np.unique(evidence.owners[present], return_index=True, return_inverse=True)
        self.item = np.full(len(layout.chunk), -1)
        self.item[present] = present[first][which]
        every = present[first]
        self.open = every[~labels.trusted[every]]
        chosen = self.open
        if len(chosen) > WHOLE_UP_TO:  # the last model's least sure clips join the sample
            unsure = self.open[
                np.argsort(np.nan_to_num(grown.confidence[self.open], nan=2), kind="stable")[: POOL // 10]
            ]
            chosen = np.intersect1d(self.open, np.r_[self.item[sample], unsure[~np.isnan(grown.confidence[unsure])]])
        known = _fair_share(every[labels.trusted[every]], labels, self.attribute.kind == "class", rng)
        self.items = np.union1d(np.r_[known, chosen], self._bag_clips(rng))
        self.voted = self._voted(every, rng)
        self.items = np.union1d(self.items, self.voted)
        labelled = np.flatnonzero(self.pooled & np.isin(self.item, np.r_[known, self.voted]))
        self.singles = _few_each(labelled, self.item[labelled], rng)[:MOST_LABELS]
        self.learner: Learner
        self.copies: tuple[Points, np.ndarray] | None = None  # of clips, by number

    def _voted(self, every: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The pool's items with weak votes; where those are few, also others, every group's first before any second."""
        if not self.ballots:
            return np.empty(0, int)
        voted = every[np.isin(self.evidence.owners[every], self.ballots.row)]
        inside = np.isin(voted, self.items)
        more = _few_each(voted[~inside], self.ballots.groups[voted[~inside]], rng, POOL)
        return np.r_[voted[inside], more[: max(POOL // 2 - np.count_nonzero(inside), 0)]]

    def ballots_on(self, clips: np.ndarray) -> Ballots | None:
        return self.ballots.take(self.evidence.owners[clips]) if self.ballots else None

    def _blender(self, pool: Pool, clips: np.ndarray) -> Blender | None:
        ballots, classes = self.ballots_on(clips), self.evidence.vocabulary.classes
        return Blender(self.attribute, classes, pool, ballots) if ballots and len(ballots.row) else None

    def _bag_clips(self, rng: np.random.Generator) -> np.ndarray:
        votes = self.evidence.partial[self.item[self.evidence.partial.number] >= 0]
        bags = [clips.to_numpy() for _, clips in votes.groupby("reason").number]
        bags = [bags[i] for i in rng.permutation(len(bags))]
        self.bags = bags[: np.cumsum([0, *map(len, bags)]).searchsorted(POOL)]
        return np.concatenate([np.empty(0, int), *self.bags])

    @property
    def clips_needed(self) -> np.ndarray:
        return np.union1d(self.items, self.singles)

    @property
    def chunks_needed(self) -> np.ndarray:
        return self.layout.chunk[self.items[self.pooled[self.items]]]

    def begin(self, gathered: Gathered) -> Learner:
        self.gathered, items, pooled = gathered, self.items, self.pooled[self.items]
        points = gathered.clip_points[gathered.clips.searchsorted(items)]
        if self.attribute.level == "speaker":
            points, means = points.alone(), gathered.chunk_points[gathered.chunks.searchsorted(self.chunks_needed)]
            for mine, theirs in zip((*points.views, points.radius), (*means.views, means.radius), strict=True):
                mine[pooled] = theirs
        counts = np.bincount(self.item[self.item >= 0], minlength=len(self.item))
        sizes, trusted = counts[items].astype(float), self.labels.trusted[items]
        pool = Pool(points, self.layout.speaker[items])
        self.learner = Learner(
            self.attribute,
            self.evidence.vocabulary.classes,
            pool,
            sizes,
            {int(row): self.labels.values[items[row]] for row in np.flatnonzero(trusted)},
            clips=len(self.layout.order),
            scale=counts[self.open].sum() / max(sizes[~trusted].sum(), 1),
            closed=set(np.flatnonzero((self.labels.tied | self.evidence.skipped)[items]).tolist()),
            bags=[Bag(items.searchsorted(clips), self.evidence.hints[clips[0]]) for clips in self.bags],
            blender=self._blender(pool, items),
        )
        return self.learner

    def clips_of(self, row: int) -> np.ndarray:
        """The clips that a question about a row of the pool can be put on."""
        item = self.items[row]
        return self.layout.clips_of(self.layout.chunk[item]) if self.pooled[item] else np.array([item])

    def answered(self) -> np.ndarray:
        """For each clip of the corpus, whether it has a trusted label now."""
        return self.labels.trusted | np.isin(self.item, self.items[list(self.learner.labels)])

    @property
    def subjects(self) -> Callable[[np.ndarray], Subjects]:
        return subjects_of(self.evidence, self.ballots, self.layout, self.items[list(self.learner.labels)])

    @property
    def to_copy(self) -> np.ndarray:
        """The labelled clips; of a labelled speaker, a few."""
        clips, labelled = self.gathered.clips, self.items[list(self.learner.labels)]
        clips = clips[np.isin(self.item[clips], labelled)]
        return _few_each(clips, self.item[clips], np.random.default_rng(0))[:MOST_LABELS]

    def _copies_of(
        self, clips: np.ndarray, points: Points, *, pooled: bool = False
    ) -> tuple[Points, np.ndarray] | None:
        """For a pool of `clips`, in order. If speakers are `pooled`, the mean of the copies of theirs is one copy."""
        if self.copies is None:
            return None
        copies, numbers = self.copies
        numbers = self.item[numbers] if pooled else numbers
        rows = pd.Index(clips).get_indexer(numbers)
        copies, rows = replace(copies, views=copies.views[: len(points.views)])[rows >= 0], rows[rows >= 0]
        alone = ~(self.pooled[clips[rows]] & pooled)
        speakers = np.unique(rows[~alone])
        means = tuple(unit((speakers[:, None] == rows).astype(view.dtype) @ view) for view in copies.views)
        return Points.joined([copies[alone], replace(points[speakers], views=means)]), np.r_[rows[alone], speakers]

    def finish(self, *, teaching: bool) -> tuple[Labeller, Guesses] | None:
        """The models, and their guesses for the pool, in which no clip is scored by its own pseudo-label."""
        main, items = self.learner, self.items
        main.pool = replace(main.pool, copies=self._copies_of(items, main.pool.points, pooled=True))
        main.refit(final=True, teaching=teaching)
        if main.fit is None:
            return None
        together = self.layout.sizes[self.layout.chunk[items]] >= GROUP
        together &= self.pooled[items] if self.attribute.level == "speaker" else True
        single = self._single(teaching=teaching and not together.all()) if together.any() else main
        assert single.fit
        subjects, points = self.subjects(items), main.pool.points
        known = subjects.acquainted, subjects.ballots
        barred = barred_classes(self.attribute, main.fit.model.target, subjects.hints)
        first = second = guess_with(main.fit.model, points, *known, scores=main.fit.scores, barred=barred)
        if single is not main:
            scores = single.fit.scores if len(single.sizes) == len(items) and not self.pooled.any() else None
            second = guess_with(single.fit.model, points.alone(), *known, scores=scores, barred=barred)
        guesses = Guesses.joined([first, second]).take(np.arange(len(items)) + len(items) * ~together)
        return Labeller(self.gathered.space, main.fit.model if together.any() else None, single.fit.model), guesses

    def _single(self, *, teaching: bool) -> Learner:
        """A learner that has the same labels, but sees each clip without the speaker's others."""
        main, gathered = self.learner, self.gathered
        points = main.pool.points.alone()
        pool = Pool(points, main.pool.speakers, self._copies_of(self.items, points, pooled=True))
        single = replace(main, pool=pool, blender=self._blender(pool, self.items), base=None, fit=None)
        if self.pooled.any():
            values = dict(zip(self.items[list(main.labels)].tolist(), main.labels.values(), strict=True))
            rows = np.flatnonzero(np.isin(self.item[gathered.clips], [*values, *self.voted]))
            rows = _few_each(rows, self.item[gathered.clips[rows]], np.random.default_rng(0))
            rows = rows[np.argsort(~np.isin(self.item[gathered.clips[rows]], list(values)), kind="stable")][
                :MOST_LABELS
            ]
            clips = gathered.clips[rows]
            points = gathered.clip_points[rows].alone()
            pool = Pool(points, self.layout.speaker[clips], self._copies_of(clips, points))
            labels = {row: values[item] for row, item in enumerate(self.item[clips].tolist()) if item in values}
            single = Learner(self.attribute, main.classes, pool, np.ones(len(rows)), labels, main.clips)
            single.blender = self._blender(pool, clips)
        single.refit(final=True, teaching=teaching)
        return single


def _fair_share(items: np.ndarray, labels: Labels, by_class: bool, rng: np.random.Generator) -> np.ndarray:
    """At most `MOST_LABELS` of the labelled items: people's answers first, and rare classes before common ones."""
    if len(items) <= MOST_LABELS:
        return items
    _, classes, counts = np.unique(labels.values[items].astype(str), return_inverse=True, return_counts=True)
    keys = rng.exponential(size=len(items)) * (np.sqrt(counts[classes]) if by_class else 1)
    return items[np.lexsort([keys, labels.origins[items] != HUMAN])[:MOST_LABELS]]


def _few_each(members: np.ndarray, owners: np.ndarray, rng: np.random.Generator, most: int = _A_SPEAKER) -> np.ndarray:
    """Up to `most` members of each owner, every owner's first before any one's second."""
    order = np.lexsort([rng.random(len(members)), owners])
    turn = np.arange(len(order)) - owners[order].searchsorted(owners[order])
    return members[order[turn < most][np.argsort(turn[turn < most], kind="stable")]]
