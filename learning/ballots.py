"""The label model: how accurate each rule is, and what weak votes add up to (after Dawid and Skene 1979).

A rule is right with one probability, and otherwise names any other outcome. Its strength is the logarithm of how much
likelier it is to name the true outcome than a given other one.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special

_OF_VOTES = "row", "voter", "outcome", "share", "times", "unit"
_HABIT = 0.3  # the correlation of the errors in one group's like votes
_PRIOR = 0.35, 0.7  # the share of votes that are better than a guess: if the voice does not bear them out, and if so
_BOUNDS = 0.05, 0.97  # of that share
_PAIRS = 20  # of recordings that agree, taken as seen
_PARTLY = 0.7  # the factor on that for a vote that several rows share
_LEEWAY = 1.2, 8.0, 0.5  # prior deviations: of a strength, of the voice's slope, and of a bias
_WEAKEST = 0.1  # only trusted labels can take a strength below this
_USEFUL = np.linspace(0.3, 0.9, 7)  # shares of votes better than a guess, in a rule that is worth having
_DISCREDITED = -1.5  # the logarithm of the odds for that


@dataclass(frozen=True)
class Ballots:
    """Weak votes, in the order of their `row`. Each is a `voter`'s for an `outcome`, an index into `names`.

    A voter has one vote on a row, in `share`s if the row's recordings, which say each so many `times`, disagree. Rows
    with one `unit`, a recording or a speaker, have the same vote. For each row, `groups` has its uploader or the like,
    or -1 if nothing of theirs has a vote. For each voter, `authors` has who wrote what it reads, and `shared` whether
    its votes are each on several rows.
    """

    row: np.ndarray
    voter: np.ndarray
    outcome: np.ndarray
    share: np.ndarray
    times: np.ndarray
    unit: np.ndarray
    groups: np.ndarray
    names: tuple[str, ...]
    authors: np.ndarray
    shared: np.ndarray

    def only(self, votes: np.ndarray) -> "Ballots":
        return replace(self, **{name: getattr(self, name)[votes] for name in _OF_VOTES})

    def take(self, rows: np.ndarray) -> "Ballots":
        """Those on `rows`, which may repeat, and are numbered anew."""
        rows = rows.astype(self.row.dtype)
        first = self.row.searchsorted(rows)
        counts = self.row.searchsorted(rows, "right") - first
        votes = np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
        return replace(self.only(votes), row=np.repeat(np.arange(len(rows)), counts), groups=self.groups[rows])

    def renamed(self, names: tuple[str, ...], places: np.ndarray) -> "Ballots":
        """With each outcome at its place among other `names`, or left out if that is -1."""
        return replace(self, outcome=places[self.outcome], names=names).only(places[self.outcome] >= 0)

    def weights(self) -> np.ndarray:
        """What each vote is worth as an observation. A unit's rows make one, and a group's like votes at most a few."""
        votes = pd.DataFrame({"voter": self.voter, "outcome": self.outcome, "unit": self.unit})
        rows = votes.groupby(["voter", "outcome", "unit"]).unit.transform("size").to_numpy()
        units = sums(self.share / rows, self.voter, self.outcome, self.groups[self.row])
        return np.asarray(self.share / rows / (1 + _HABIT * np.maximum(units - 1, 0)))

    def parts(self, strengths: np.ndarray) -> np.ndarray:
        """Each vote's part of its author's one say on a row. The stronger rule has more of it."""
        own = strengths[self.voter] * self.share
        return np.asarray(own / (sums(own, self.row, self.authors[self.voter]) + 1e-12))

    def tally(self, amounts: np.ndarray) -> np.ndarray:
        """[row, outcome]: the sums of an amount for each vote."""
        table = np.zeros((len(self.groups), len(self.names)))
        np.add.at(table, (self.row, self.outcome), amounts)
        return table

    def evidence(self, strengths: np.ndarray) -> np.ndarray:
        """[row, outcome]: logarithms of likelihoods."""
        return self.tally(strengths[self.voter] * self.parts(strengths))


def sums(amounts: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each amount, the sum of those that have the same keys."""
    return np.asarray(pd.Series(amounts, dtype=float).groupby(list(keys)).transform("sum"))


def prior_strengths(ballots: Ballots, trust: float) -> np.ndarray:
    """The prior is for one recording's vote. A majority of several is rid of the errors that they do not share."""
    count, voters = max(len(ballots.names), 2), len(ballots.authors)
    times, keys = ballots.times.astype(float), (ballots.row, ballots.voter)
    alike, pairs = (np.bincount(ballots.voter, times * (n - 1), voters) / 2 for n in (times, sums(times, *keys)))
    # The share of a row's recordings that repeat one value and do not guess, at the low end of what the pairs allow.
    square = (count * (alike + _PAIRS) / (pairs + _PAIRS) - 1) / (count - 1)
    steady = np.sqrt(np.clip(square - 2 * (1 - square) / np.sqrt((pairs + _PAIRS) * (count - 1)), 1e-4, 0.999))
    odds = np.exp(np.minimum(times * np.log1p(count * steady / (1 - steady))[ballots.voter], 300))
    repeated = np.bincount(ballots.voter, ballots.share * odds / (sums(odds - 1, *keys) + count), voters)
    majority = (count * (repeated + 1e-9) / (np.bincount(ballots.voter, ballots.share, voters) + 1e-9) - 1) / (
        count - 1
    )
    useful = np.interp(trust, [0, 1], _PRIOR) * np.where(ballots.shared, _PARTLY, 1)
    useful = np.clip(np.minimum(useful / steady, 1) * majority, *_BOUNDS)
    return np.asarray(np.log1p(count * useful / (1 - useful)))


def fit_agreement(ballots: Ballots, scores: np.ndarray, trust: float) -> tuple[np.ndarray, float, np.ndarray]:
    """The voters' strengths, and the slope and biases that make held-out `scores` [row, outcome] into logits.

    They are those under which each vote is best foretold from the voice and from other authors' votes. `trust` is
    how far the voice has shown that it goes with the votes.
    """
    prior, count = prior_strengths(ballots, trust), len(ballots.names)
    if count < 2:
        return prior, 0.0, np.zeros(count)
    voters, votes, heard = len(prior), np.arange(len(ballots.row)), scores[ballots.row]
    centre, leeway = np.r_[prior, np.zeros(1 + count)], np.repeat(_LEEWAY, [voters, 1, count])
    leeway[voters + 1 :] *= max(trust, 0.01)  # or votes that merely favour one outcome would pass for accurate
    authors, observed = ballots.authors[ballots.voter], ballots.weights() / ballots.share

    def cost(away: np.ndarray, others: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """In the prior's deviations. Those differ so much that a search in plain units stops early."""
        parameters = centre + away * leeway
        odds = np.exp(parameters[ballots.voter])
        chances = scipy.special.softmax(parameters[voters] * heard + parameters[voters + 1 :] + others, axis=1)
        named = chances[votes, ballots.outcome]
        lift = 1 + named * (odds - 1)
        pull = weights * named * (odds - 1) / lift
        errors = pull[:, None] * chances
        errors[votes, ballots.outcome] -= pull
        of_voters = np.bincount(ballots.voter, weights * odds * (1 / (odds + count - 1) - named / lift), voters)
        gradient = np.r_[of_voters, np.sum(errors * heard), errors.sum(axis=0)] * leeway + away
        return weights @ np.log((odds + count - 1) / lift) + away @ away / 2, gradient

    limits = np.repeat([[_WEAKEST, 0, -np.inf], [12, np.inf, np.inf]], [voters, 1, count], axis=1)
    found, bounds = centre, scipy.optimize.Bounds(*(limits - centre) / leeway)
    for _ in range(2 if len(np.unique(authors)) == 1 else 8):
        others = np.zeros(heard.shape)
        for author in np.unique(authors):
            own = authors == author
            others[own] = ballots.only(~own).evidence(found[:voters])[ballots.row[own]]
        given = others, observed * ballots.parts(found[:voters])
        found = (
            centre + leeway * scipy.optimize.minimize(cost, (found - centre) / leeway, given, jac=True, bounds=bounds).x
        )
    return found[:voters], float(found[voters]), found[voters + 1 :]


def credible(ballots: Ballots, chances: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """For each voter, false if trusted labels show that it guesses.

    `chances` [row, outcome] are certain for the `answered` rows, and for the others those of a model that saw no vote.
    All rows count, so it does not matter how the questions were chosen.
    """
    lifts = (chances / (chances.mean(axis=0) + 1e-9))[ballots.row, ballots.outcome]
    weights, known = ballots.weights(), answered[ballots.row]
    weights[known] = ballots.only(known).weights()
    odds = [
        np.bincount(ballots.voter, weights * np.log1p(share * (lifts - 1)), len(ballots.authors)) for share in _USEFUL
    ]
    return np.asarray(scipy.special.logsumexp(odds, axis=0) - np.log(len(_USEFUL)) > _DISCREDITED)
