"""Which terms the voice predicts for uploaders that it has not seen, with the family-wise error bounded.

A term's statistic sums, over pairs of different uploaders, how alike the voice's differences that go with the term
are: the score of a nearest-mean classifier with one uploader left out at a time. There are two kinds of difference,
and both are made null by whole uploaders. Those between an uploader's own recordings change sign; and those between
uploaders are dealt anew. The largest statistic of each draw corrects for the number tried (Westfall and Young 1993).
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.stats

from .space import F32, principal

LEAST_UPLOADERS = 3  # that a term needs on each side
_DRAWS, _AXES = 1999, 40


@dataclass(frozen=True)
class Screened:
    """For each term: its corrected p-value, and whether it tells an uploader's own recordings apart (or uploaders)."""

    p: np.ndarray
    strength: np.ndarray
    within: np.ndarray


class Screen:
    """`voices` are [recording, value], and `uploaders` are numbered from 0 with none missing."""

    def __init__(self, voices: np.ndarray, uploaders: np.ndarray) -> None:
        self.uploaders, self.sizes = uploaders, np.bincount(uploaders)
        self._mean = scipy.sparse.csr_array((1 / self.sizes[uploaders], (uploaders, np.arange(len(uploaders)))))
        means = self._mean @ voices
        self.within = _even(principal(voices - means[uploaders], _AXES))
        self.between = _even(principal(means, _AXES))
        self.between /= np.linalg.norm(self.between, axis=1, keepdims=True) + 1e-9
        self.between -= self.between.mean(axis=0)

    def test(self, terms: np.ndarray, rng: np.random.Generator) -> Screened:
        """`terms` are [term, recording], true where it is found."""
        count = len(self.sizes)
        signs = np.vstack([np.ones(count), rng.choice([-1, 1], (_DRAWS, count))]).astype(F32)
        deals = np.vstack([np.arange(count), rng.permuted(np.tile(np.arange(count), (_DRAWS, 1)), axis=1)])
        statistics = np.zeros((len(terms), 2, _DRAWS + 1), F32)  # the first draw is what was seen
        lengths = np.vecdot(self.between, self.between)
        for term, found in zip(statistics, terms, strict=True):
            shares = self._mean @ found
            if len(mixed := np.flatnonzero((shares > 1e-9) & (shares < 1 - 1e-9))) >= LEAST_UPLOADERS:
                term[0] = np.square(signs[:, mixed] @ self._contrasts(found)[mixed]).sum(axis=1)
            if min(np.sum(shares > 1e-9), np.sum(shares < 1 - 1e-9)) >= LEAST_UPLOADERS and shares.std() > 1e-6:
                dealt = (shares - shares.mean()).astype(F32)[deals]
                term[1] = np.square(dealt @ self.between).sum(axis=1) - np.square(dealt) @ lengths
        statistics -= statistics.mean(axis=2, keepdims=True)
        statistics /= statistics.std(axis=2, keepdims=True) + F32(1e-6)
        best = statistics.max(axis=1)
        order = np.argsort(best[:, 0], kind="stable")
        exceeded = np.mean(np.maximum.accumulate(best[order], axis=0) >= best[order, :1] - 1e-3, axis=1)
        p = np.maximum.accumulate(exceeded[::-1])[::-1][np.argsort(order)]
        return Screened(p, best[:, 0], statistics[:, 0, 0] >= statistics[:, 1, 0])

    def _contrasts(self, found: np.ndarray) -> np.ndarray:
        """[uploader, axis]: how their recordings with a term differ from their others. None counts for over ten."""
        shares = self._mean @ found
        spread = self.sizes * shares * (1 - shares)
        totals = self._mean[:, np.flatnonzero(found)] @ self.within[found] * self.sizes[:, None]
        return np.asarray(totals / np.sqrt(spread * np.maximum(spread / 10, 1) + 1e-9)[:, None], F32)

    def scores(self, found: np.ndarray, *, within: bool) -> np.ndarray:
        """How much each recording sounds like the term, going by other uploaders alone."""
        if within:
            contrasts = self._contrasts(found)
            return np.asarray(np.vecdot(self.within, (contrasts.sum(axis=0) - contrasts)[self.uploaders]))
        shares = self._mean @ found
        contrasts = (shares - shares.mean())[:, None] * self.between
        return np.asarray(np.vecdot(self.between, contrasts.sum(axis=0) - contrasts)[self.uploaders])


def _even(axes: np.ndarray) -> np.ndarray:
    """Half whitened, so that neither the first axis nor the noise of the last decides."""
    return np.asarray(axes / np.sqrt(axes.std(axis=0) + 1e-6), F32)


def area_under_curve(scores: np.ndarray, found: np.ndarray) -> float:
    """The chance that a recording with the term scores above one without."""
    count = np.count_nonzero(found)
    return float((scipy.stats.rankdata(scores)[found].mean() - (count + 1) / 2) / (len(found) - count))


def merged(names: list[str], terms: np.ndarray) -> list[list[int]]:
    """Each term, unless it joins an earlier one that it mostly comes with, or whose words it repeats."""
    groups: list[list[int]] = []
    for index, name in enumerate(names):
        for group in groups:
            first, words = group[0], set(name.split())
            nested = words <= set(names[first].split()) or words >= set(names[first].split())
            if np.corrcoef(terms[first], terms[index])[0, 1] > (0.1 if nested else 0.6):
                group.append(index)
                break
        else:
            groups.append([index])
    return groups
