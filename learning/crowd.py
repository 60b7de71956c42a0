"""How far each rater can be trusted, and how sure their answers make a label.

A subject has one true value. A rater who attends answers by a confusion matrix that all share, and otherwise by their
own habit, whatever they heard. Their trust is the share of answers to which they attend. This joins the models of Dawid
and Skene (1979) and of Hovy et al. (2013), and is fitted by expectation maximisation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .consensus import TIE

USUAL, _USUAL_WORTH = 0.9, 5  # a rater's trust before any evidence, and that prior's worth in answers
_ACCURACY, _ACCURACY_WORTH = 0.85, 10  # likewise, of an attentive answer
_ROUNDS = 30
_CELLS = 1_000_000  # subjects times values that are fitted
_BINS = 5  # into which numbers fall


@dataclass(frozen=True)
class Rater:
    """`compared` answers had another to be compared with: a known one, the rater's own, or someone else's."""

    name: str
    answers: int
    compared: int
    trust: float


@dataclass(frozen=True, eq=False)
class Crowd:
    """`shares` [value] and `confusion` [true, said] are over `values`, or for numbers over the bins between `edges`.

    `raters` come in the order of their trust. `agreement` is Krippendorff's alpha, or None with no clip in common.
    """

    values: Mapping[str, int]
    edges: np.ndarray | None
    shares: np.ndarray
    confusion: np.ndarray
    raters: Mapping[str, Rater]
    agreement: float | None

    def trust(self, rater: str) -> float:
        return self.raters[rater].trust if rater in self.raters else USUAL

    def confidence(self, answers: Mapping[str, str]) -> float:
        """The chance that the value with most trust behind it is right, given each rater's answer; zero for a tie."""
        weights, chances = dict[int, float](), np.append(self.shares, self.shares.min())
        for rater, value in answers.items():
            code, trust = self._code(value), self.trust(rater)
            weights[code] = weights.get(code, 0) + trust
            column = np.append(self.confusion[:, code], 0) if code >= 0 else np.arange(len(chances)) == len(self.shares)
            chances = chances * (trust * column + (1 - trust) / len(chances))
        first, second = sorted([0, 0, *weights.values()])[:-3:-1]
        return float(chances[max(weights, key=weights.__getitem__)] / chances.sum()) if first - second >= TIE else 0

    def _code(self, value: str) -> int:
        return self.values.get(value, -1) if self.edges is None else int(self.edges.searchsorted(float(value)))


def fit_crowd(answers: pd.DataFrame, known: Mapping[object, str], *, numeric: bool = False) -> Crowd:
    """`answers` has a `subject`, a `rater` and a `value`, with a row for a repeat too. Some subjects are `known`."""
    texts = answers.value.to_numpy(object)
    given = [known[subject] for subject in answers.subject.unique() if subject in known]
    values = {value: code for code, value in enumerate(sorted({*texts, *given}))}
    edges = np.unique(np.quantile(texts.astype(float), np.arange(1, _BINS) / _BINS)) if numeric and values else None
    if edges is not None:
        values = {value: int(edges.searchsorted(float(value))) for value in values}
    size = max(len(values) if edges is None else len(edges) + 1, 2)

    subject, subjects = pd.factorize(answers.subject)
    rater, names = pd.factorize(answers.rater, sort=True)
    said, truth = np.array([values[text] for text in texts], int), [values.get(known.get(s, ""), -1) for s in subjects]
    compared = ((np.bincount(subject, minlength=len(truth)) > 1) | (np.array(truth) >= 0))[subject]
    recent = subject >= (first := max(len(subjects) - _CELLS // size, 0))
    columns = subject[recent] - first, rater[recent], said[recent], compared[recent]
    shares, confusion, trust = _maximise(*columns, np.array(truth[first:], int), len(names), size)

    counts = np.bincount(rater, minlength=len(names)), np.bincount(rater[compared], minlength=len(names))
    raters = [Rater(name, int(n), int(c), float(t)) for name, n, c, t in zip(names, *counts, trust, strict=True)]
    ranked = {each.name: each for each in sorted(raters, key=lambda each: -each.trust)}
    once = answers.drop_duplicates(["subject", "rater"])
    return Crowd(values, edges, shares, confusion, ranked, alpha(once.subject, once.value, numeric=numeric))


def _maximise(
    subject: np.ndarray,
    rater: np.ndarray,
    said: np.ndarray,
    compared: np.ndarray,
    truth: np.ndarray,
    raters: int,
    size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values' shares, the confusion matrix, and each rater's trust."""
    habits = np.ones((raters, size))
    np.add.at(habits, (rater, said), 1)
    habit = (habits / habits.sum(axis=1, keepdims=True))[rater, said]
    usual = np.where(np.eye(size), _ACCURACY, (1 - _ACCURACY) / (size - 1))
    ruled_out = np.where((truth[:, None] >= 0) & (truth[:, None] != np.arange(size)), -30.0, 0)
    shares, confusion, trust = np.full(size, 1 / size), usual, np.full(raters, USUAL)
    for _ in range(_ROUNDS):
        attentive = trust[rater, None] * confusion.T[said]  # [answer, true value]
        either = attentive + ((1 - trust[rater]) * habit)[:, None]
        logs = np.log(shares) + ruled_out + _sums(subject, np.log(either), len(truth))
        chances = np.exp(logs - logs.max(axis=1, keepdims=True, initial=-np.inf))
        chances /= chances.sum(axis=1, keepdims=True)
        attended = chances[subject] * attentive / either
        shares = (chances.sum(axis=0) + _ACCURACY_WORTH) / (len(truth) + _ACCURACY_WORTH * size)
        counts = _sums(said, attended, size).T + _ACCURACY_WORTH * usual
        confusion = counts / counts.sum(axis=1, keepdims=True)
        attention, seen = (np.bincount(rater, w * compared, raters) for w in (attended.sum(axis=1), 1.0))
        trust = (attention + USUAL * _USUAL_WORTH) / (seen + _USUAL_WORTH)
    return shares, confusion, trust


def _sums(groups: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column, count) for column in rows.T])


def alpha(subjects: Sequence[object], values: Sequence[str], *, numeric: bool = False) -> float | None:
    """Krippendorff's alpha, nominal or for intervals. None where no subject has two values, or all are the same."""
    rows = pd.DataFrame({"subject": np.asarray(subjects), "value": np.asarray(values, float if numeric else object)})
    rows = rows[rows.subject.duplicated(keep=False)]
    if rows.value.nunique() < 2:
        return None

    def disagreement(groups: pd.Series) -> float:
        """The sum, over values, of the mean distance to the others of their group."""
        sizes = rows.groupby(groups).size()
        if numeric:
            return float((2 * sizes * rows.groupby(groups).value.var()).sum())
        alike = (rows.groupby([groups, "value"]).size() ** 2).groupby(level=0).sum()
        return float(((sizes**2 - alike) / (sizes - 1)).sum())

    return 1 - disagreement(rows.subject) / disagreement(pd.Series(0, rows.index))
