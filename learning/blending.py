"""Labels from three witnesses: an item's weak votes, the voice as other votes taught it, and as trusted labels did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize
import scipy.special

from ..corpus.attributes import Attribute
from .ballots import Ballots, credible
from .hearsay import Hearsay, fit_hearsay, trust_in
from .model import BARRED, INFORMED, Fit, Model, Pool
from .outcomes import Outcomes
from .process import Kernel
from .space import Points
from .targets import Classes, Guesses, Target, humble, target_of

_LEEWAY = 0.4, 0.5, 0.7  # prior deviations: of a voice model's weight, of a bias, and of a strength


@dataclass(frozen=True)
class Blend:
    """`base` knows only trusted labels. With no `hearsay`, those have discredited every voter, and it stands alone.

    Points without votes and with them each have `weights` [2, 2] for the two models, and `biases` [2, outcome].
    `strengths` are those of the voters that are `heeded`. `count` is what all evidence is worth in trusted labels.
    """

    outcomes: Outcomes
    base: Model | None
    hearsay: Hearsay | None
    heeded: np.ndarray
    strengths: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    count: float
    background: str | None

    @property
    def target(self) -> Target:
        return self.outcomes.target

    @property
    def kernel(self) -> Kernel:
        source = self.hearsay or self.base
        assert source
        return source.kernel

    def combine(
        self, first: Guesses | None, voice: np.ndarray | None, ballots: Ballots | None, barred: np.ndarray | None = None
    ) -> tuple[Guesses, np.ndarray]:
        """The guesses, and the chances [point, outcome]."""
        if voice is None:
            assert first
            return replace(first, chances=None, voted=np.zeros(len(first.values), bool)), self.outcomes.chances(first)
        names, heard = self.outcomes.names, self.heard(first, voice)
        votes, said = np.zeros(heard.shape[::2]), np.zeros(heard.shape[::2])
        if ballots:
            ballots = self.counted(ballots)
            said = ballots.tally(ballots.share)
            ballots, parts = self.parted(ballots)
            votes = ballots.tally(self.strengths[ballots.voter] * parts)
        voted = said.any(axis=1).astype(int)
        logits = np.einsum("pmc,pm->pc", heard, self.weights[voted]) + self.biases[voted] + votes
        if barred is not None and isinstance(self.target, Classes):
            logits -= BARRED * barred[:, [self.target.classes.index(name) for name in names]]
        # Unless the outcomes are all that there can be, "none of them" is one more.
        rest = len(names) < 2 or not isinstance(self.target, Classes)
        chances = scipy.special.softmax(np.pad(logits, ((0, 0), (0, int(rest)))), axis=1)[:, : len(names)]
        weight = humble(np.ones(1), self.count)
        chances = weight * chances + (1 - weight) / (len(names) + rest)
        ties = np.zeros(chances.shape)
        if first:
            ties[:] = self.outcomes.places(first.values.tolist())[:, None] == np.arange(len(names))
        guesses = self.outcomes.decode(chances, ties)
        backed = self.outcomes.agreeing(said)[np.arange(len(said)), self.outcomes.places(guesses.values.tolist())]
        return replace(guesses, voted=backed >= 0.5), chances

    def heard(self, first: Guesses | None, voice: np.ndarray) -> np.ndarray:
        """[point, model, outcome]: logits. Outcomes that no vote names together stand as one that does."""
        count, spoken = len(self.outcomes.names), voice.shape[1]
        heard = np.zeros((len(voice), 2, count))
        heard[:, 0] = np.log(self.outcomes.chances(first) * count + 1e-4) if first else 0
        heard[:, 1, :spoken], heard[:, 1, spoken:] = voice, -np.log(max(count - spoken, 1))
        return heard

    def counted(self, ballots: Ballots) -> Ballots:
        ballots = ballots.only(self.heeded[ballots.voter] > 0)
        return self.outcomes.placed(ballots)

    def parted(self, ballots: Ballots) -> tuple[Ballots, np.ndarray]:
        """The votes with their parts. A shared one is repeated for the background, which it speaks as much for."""
        assert self.hearsay
        parts = ballots.parts(self.hearsay.strengths)
        if self.background is None:
            return ballots, parts
        place = self.outcomes.names.index(self.background)
        twice = np.repeat(np.arange(len(parts)), 1 + (ballots.shared[ballots.voter] & (ballots.outcome != place)))
        outcome = np.where(np.diff(twice, prepend=-1) == 0, place, ballots.outcome[twice])
        return replace(ballots.only(twice), outcome=outcome), parts[twice]


@dataclass(frozen=True)
class Blended:
    """A blend, its base's `scores` and its own `guesses` for the pool, and each voter's accuracy, NaN with no votes.

    It is `informed` if either model of the voice does better than guessing.
    """

    model: Blend
    scores: np.ndarray | None
    guesses: Guesses
    informed: bool
    accuracies: np.ndarray

    @property
    def kernel(self) -> Kernel:
        return self.model.kernel


class Blender:
    """Blends one pool's weak votes with its trusted labels as they come. What the votes alone teach is kept."""

    def __init__(self, attribute: Attribute, classes: Sequence[str], pool: Pool, ballots: Ballots) -> None:
        self.attribute, self.classes, self.pool, self.ballots = attribute, classes, pool, ballots
        self.values = np.array(ballots.names, object)[ballots.outcome]
        self._taught: tuple[bytes, Hearsay, np.ndarray] | None = None

    def fit(self, labels: Mapping[int, str], base: Fit | None) -> Blended:
        ballots, rows, values = self.ballots, np.fromiter(labels, int), list(labels.values())
        target = target_of(self.attribute, self.classes, [*values, *self.values])
        acquainted = np.isin(self.pool.speakers, self.pool.speakers[rows])
        first = base.model.guess(self.pool.points, acquainted, scores=base.honest, chances=True) if base else None
        outcomes = Outcomes.of(target, self.values.tolist()).widened(target, values)
        heeded, background = np.ones(len(ballots.authors), bool), self.attribute.background
        if first:
            placed = outcomes.placed(ballots)
            chances = outcomes.agreeing(_settled(outcomes, outcomes.chances(first), labels))
            heeded = credible(placed, chances, np.isin(np.arange(len(chances)), rows))
        none, voice = np.zeros(0), None
        if base and not heeded[ballots.voter].any():
            outcomes = replace(outcomes, target=base.model.target)
            blend = Blend(outcomes, base.model, None, heeded, none, none, none, len(rows), background)
        else:
            hearsay, voice = self._hearsay(heeded, target)
            outcomes = hearsay.outcomes.widened(target, values)
            weights = np.tile([1 - 0.6 * trust_in(hearsay.skill), 1], (2, 1))
            priors = hearsay.strengths, weights, np.zeros((2, len(outcomes.names)))
            count = hearsay.count + len(rows)
            blend = Blend(outcomes, base.model if base else None, hearsay, heeded, *priors, count, background)
            blend = _tuned(blend, blend.heard(first, voice), ballots, labels)
        guesses, chances = blend.combine(first, voice, ballots)
        informed = bool(base and base.informed) or bool(blend.hearsay and blend.hearsay.skill > INFORMED)
        accuracies = _accuracies(outcomes, ballots, _settled(outcomes, chances, labels))
        return Blended(blend, base.scores if base else None, guesses, informed, accuracies)

    def _hearsay(self, heeded: np.ndarray, target: Target) -> tuple[Hearsay, np.ndarray]:
        if not self._taught or self._taught[0] != heeded.tobytes():
            ballots = self.ballots.only(heeded[self.ballots.voter])
            hearsay = fit_hearsay(self.pool, ballots, target, self.attribute.background)
            self._taught = heeded.tobytes(), hearsay, hearsay.logits(self.pool.points, ballots.groups)
        return self._taught[1:]


def guess_with(
    model: Model | Blend,
    points: Points,
    acquainted: np.ndarray,
    ballots: Ballots | None,
    *,
    scores: np.ndarray | None = None,
    barred: np.ndarray | None = None,
) -> Guesses:
    """From either kind of model. `scores` and `barred` are as for `Model.guess`; `ballots` are the points' votes."""
    if isinstance(model, Model):
        return replace(model.guess(points, acquainted, scores=scores, barred=barred), voted=np.zeros(len(points), bool))
    first = model.base.guess(points, acquainted, scores=scores, barred=barred, chances=True) if model.base else None
    groups = ballots.groups if ballots else np.full(len(points), -1)
    return model.combine(first, model.hearsay.logits(points, groups) if model.hearsay else None, ballots, barred)[0]


def _settled(outcomes: Outcomes, chances: np.ndarray, labels: Mapping[int, str]) -> np.ndarray:
    chances = chances.copy()
    chances[list(labels)] = outcomes.places(list(labels.values()))[:, None] == np.arange(len(outcomes.names))
    return chances


def _accuracies(outcomes: Outcomes, ballots: Ballots, chances: np.ndarray) -> np.ndarray:
    """The share of each voter's votes that is expected to be right."""
    ballots, voters = outcomes.placed(ballots), len(ballots.authors)
    right = outcomes.agreeing(chances)[ballots.row, ballots.outcome]
    cast = np.bincount(ballots.voter, ballots.times, voters)
    return np.bincount(ballots.voter, ballots.times * right, voters) / np.where(cast > 0, cast, np.nan)


def _tuned(blend: Blend, heard: np.ndarray, ballots: Ballots, labels: Mapping[int, str]) -> Blend:
    """With the weights, biases and strengths moved from their priors as far as trusted labels demand."""
    places = blend.outcomes.places(list(labels.values()))
    rows, truth = np.fromiter(labels, int)[places >= 0], places[places >= 0]
    if not len(rows):
        return blend
    ballots, parts = blend.parted(blend.counted(ballots.take(rows)))
    heard, voted = heard[rows], np.eye(2)[np.isin(np.arange(len(rows)), ballots.row).astype(int)]
    priors = blend.weights, blend.biases, blend.strengths
    sizes = [prior.size for prior in priors]
    centre, leeway = np.concatenate([prior.ravel() for prior in priors]), np.repeat(_LEEWAY, sizes)

    def unpacked(parameters: np.ndarray) -> list[np.ndarray]:
        return [
            part.reshape(p.shape) for part, p in zip(np.split(parameters, np.cumsum(sizes)[:2]), priors, strict=True)
        ]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases, strengths = unpacked(parameters)
        logits = np.einsum("pmc,pm->pc", heard, voted @ weights) + voted @ biases
        logs = scipy.special.log_softmax(logits + ballots.tally(strengths[ballots.voter] * parts), axis=1)
        errors, away = np.exp(logs), (parameters - centre) / leeway
        errors[np.arange(len(rows)), truth] -= 1
        of_voters = np.bincount(ballots.voter, parts * errors[ballots.row, ballots.outcome], len(strengths))
        gradient = np.r_[
            (voted.T @ np.einsum("pmc,pc->pm", heard, errors)).ravel(), (voted.T @ errors).ravel(), of_voters
        ]
        return away @ away / 2 - logs[np.arange(len(rows)), truth].sum(), gradient + away / leeway

    bounds = [(low, None) for low, size in zip((0, None, 0), sizes, strict=True) for _ in range(size)]
    weights, biases, strengths = unpacked(scipy.optimize.minimize(cost, centre, jac=True, bounds=bounds).x)
    return replace(blend, weights=weights, biases=biases, strengths=strengths)
