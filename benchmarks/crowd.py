"""Simulated raters who draw from real listeners' votes: how often the consensus is the listeners' plurality.

usage: crowd.py VOTES.csv [--seeds N] [--confidence P]...

Each numeric column of the table counts the votes for one class. A fifth of the 20 raters answer at random.
"""

import argparse

from common import print_header, print_row

# isort: split
import numpy as np
import pandas as pd

from voxmine.learning.consensus import resolve
from voxmine.learning.crowd import fit_crowd
from voxmine.learning.panel import CHECKS, Panel, Rules

RATERS, RANDOM = 20, 4


def answer(votes, clip, rater, rng):
    chances = np.ones(votes.shape[1]) if int(rater) < RANDOM else votes[clip]
    return str(np.searchsorted(np.cumsum(chances), rng.random() * chances.sum(), "right"))


def right(votes, rows, weights=None):
    """The share of clips with one plurality whose consensus is that. An unresolved one is wrong."""
    clips, _, values = map(np.array, zip(*rows, strict=True))
    found = resolve(clips, values.astype(object), np.ones(len(rows), bool), np.arange(len(votes)), weights=weights)
    unique = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.mean((found.values == votes.argmax(axis=1).astype(str))[unique])


def fitted(answers, checks):
    rows = [(clip, *each) for clip, given in answers.items() for each in given.items()]
    rows += [(*key, value) for key, value in checks.items()]
    return fit_crowd(pd.DataFrame(rows, columns=["subject", "rater", "value"]), {})


def simulate(votes, rules, seed):
    rng, panel, raters = np.random.default_rng(seed), Panel(rules, fitted({}, {}), seed), list(map(str, range(RATERS)))
    panel.queue, asked, due = dict.fromkeys(rng.permutation(len(votes)).tolist()), 0, 20
    while raters:
        rater = raters[rng.integers(len(raters))]
        if question := panel.ask(rater, lambda _: True):
            panel.record(question[0], rater, answer(votes, question[0], rater, rng), check=question[1] in CHECKS)
            asked += 1
        else:
            raters.remove(rater)
        if asked >= due:
            panel.crowd, due = fitted(panel.answers, panel.checks), asked * 1.1 + 20
            panel.reconsider(panel.answers)
    crowd = fitted(panel.answers, panel.checks)
    rows = [(clip, *each) for clip, answers in panel.answers.items() for each in answers.items()]
    last = sorted(map(int, list(crowd.raters)[-RANDOM:])) == list(range(RANDOM))
    return right(votes, rows, np.array([crowd.trust(row[1]) for row in rows])), asked / len(votes), last


def majority(votes, count, seed):
    rng = np.random.default_rng(seed)
    asked = ((clip, rater) for clip in range(len(votes)) for rater in rng.choice(RATERS, count, replace=False))
    return right(votes, [(clip, rater, answer(votes, clip, rater, rng)) for clip, rater in asked]), count, False


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("table")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--confidence", type=float, action="append")
    args = parser.parse_args()
    counts = pd.read_csv(args.table, dtype={"speaker": str}).select_dtypes("number").to_numpy()
    print_header("Consensus", "As the listeners, %", "Answers a clip", "Runs with the random raters last")
    runs = {f"Majority of {n}": lambda seed, n=n: majority(counts, n, seed) for n in (3, 5)}
    for level in args.confidence or [Rules().confidence]:
        runs[f"voxmine, --confidence {level}"] = lambda seed, level=level: simulate(counts, Rules(level), seed)
    for name, run in runs.items():
        accuracy, cost, last = np.mean([run(seed) for seed in range(args.seeds)], axis=0)
        ranked = f"{last * args.seeds:.0f} of {args.seeds}" * name.startswith("voxmine")
        print_row(name, f"{100 * accuracy:.1f}", f"{cost:.2f}", ranked)
