"""Weak votes and `discover`, with simulated tags on real speech. An oracle table simulates the people.

usage: metadata.py [--part NAME] [--seeds N] [--keep FOLDER] TABLE:ATTRIBUTE [TABLE:ATTRIBUTE ...]

A table has the columns file, speaker and the attribute. Each speaker stands for an uploader.
"""

import argparse
import contextlib
import logging
import shutil
import tempfile
from pathlib import Path

from common import print_header, print_row

# isort: split
import numpy as np
import pandas as pd

from voxmine import stages
from voxmine.corpus.catalogue import Catalogue
from voxmine.corpus.corpus import Corpus
from voxmine.learning.consensus import ORIGIN_NAMES
from voxmine.learning.metrics import calibration_error
from voxmine.stages.discovering import discover
from voxmine.stages.evidence import Evidence

logging.getLogger("voxmine").setLevel(logging.ERROR)
NOISE_TERMS = 300


class Task:
    """A corpus with ComParE and eGeMAPS extracted, and its true values of one attribute."""

    def __init__(self, text, folder):
        table, self.name = text.rsplit(":", 1)
        self.title, self.base = f"{Path(table).parent.name}, {self.name}", folder / Path(table).parent.name
        rows = pd.read_csv(table, dtype=str)
        self.rows = rows.assign(file=[str(Path(table).resolve().parent / name) for name in rows.file])
        self.listing, self.true = self.base.with_suffix(".csv"), self.rows[self.name]
        self.level = "clip" if rows.groupby("speaker")[self.name].nunique().max() > 1 else "speaker"
        self.classes = np.array(sorted(self.true.unique()), object)
        self.rows[["file", "speaker"]].to_csv(self.listing, index=False)
        stages.harvest(self.base, self.listing)
        stages.extract(self.base, sets=["compare", "egemaps"], segment="none", descriptors=False)

    def tags(self, wrong, by_speaker, rng):
        """The true values with a share made wrong: each recording's, or all of a speaker's of one class alike."""
        units = self.rows.groupby(["speaker", self.name]).ngroup().to_numpy() if by_speaker else self.rows.index
        count = units.max() + 1
        shifts = (rng.permutation(count) < round(wrong * count)) * rng.integers(1, len(self.classes), count)
        return self.classes[(self.classes.searchsorted(self.true) + shifts[units]) % len(self.classes)]

    @contextlib.contextmanager
    def tagged(self, tags):
        with tempfile.TemporaryDirectory() as scratch:
            corpus, listing = shutil.copytree(self.base, Path(scratch, "corpus")), Path(scratch, "files.csv")
            settings = corpus / "voxmine.toml"
            settings.write_text(settings.read_text().replace(str(self.listing), str(listing)))
            self.rows[["file", "speaker"]].assign(tags=tags).to_csv(listing, index=False)
            stages.harvest(corpus)
            yield corpus

    def grown(self, tags, answers=0, seed=0):
        """Each clip's label, with whether it is right; and the attribute's tally."""
        with self.tagged(tags) as corpus:
            self.rows[["file", self.name]].to_csv(oracle := corpus.parent / "oracle.csv", index=False)
            declared = f"{self.name}:{self.level}:class:{','.join(self.classes)}"
            growth = stages.grow(
                corpus, attributes=[declared], oracle=oracle if answers else None, budget=answers, seed=seed
            )
            with Catalogue(Corpus(corpus)) as catalogue:
                labels = Evidence(catalogue, catalogue.corpus.settings.attributes[0]).grown().labels
                files = catalogue.query("SELECT source FROM clips ORDER BY number")["source"].to_pylist()
        right = labels.values == self.true.set_axis(self.rows.file)[files].to_numpy()
        columns = {"right": right, "confidence": labels.confidence, "origin": ORIGIN_NAMES[labels.origins]}
        return pd.DataFrame(columns), growth.attributes[0]


def percent(shares):
    return f"{100 * np.mean(shares):.1f}"


def mending(tasks, args):
    print_header(
        "No answers", "Errors", "Tags right, %", "Labels right, %", "Worst seed's gain", "Estimated accuracy, %",
        "Mean confidence, %", "Calibration error",
    )  # fmt: skip
    for task in tasks:
        for by_speaker in (False, True):
            runs = []
            for seed in range(args.seeds):
                tags = task.tags(args.wrong, by_speaker, np.random.default_rng(seed))
                labels, tally = task.grown(tags, seed=seed)
                error = calibration_error(labels.confidence.to_numpy(), labels.right.to_numpy())
                runs.append(
                    [np.mean(tags == task.true), labels.right.mean(), tally.rules[0].accuracy, tally.confidence, error]
                )
            before, after, estimate, confidence, error = np.transpose(runs)
            print_row(
                task.title, "by speaker" if by_speaker else "by recording", percent(before), percent(after),
                percent(min(after - before)), percent(estimate), percent(confidence), f"{error.mean():.3f}",
            )  # fmt: skip


def junk(tasks, args):
    kinds = {
        "No tags": lambda task, rng: None,
        "Random tags": lambda task, rng: rng.choice(task.classes, len(task.true)),
        "Each class tagged as the next": lambda task, rng: np.roll(task.classes, 1)[
            task.classes.searchsorted(task.true)
        ],
        "Noisy tags": lambda task, rng: task.tags(args.wrong, True, rng),
    }
    print_header("Labels right, %", "Answers", *kinds)
    for task in tasks:
        answers = 60 if task.level == "clip" else task.rows.speaker.nunique() // 3
        runs = (
            [task.grown(tags(task, np.random.default_rng(s)), answers, s)[0].right.mean() for s in range(args.seeds)]
            for tags in kinds.values()
        )
        print_row(task.title, answers, *map(percent, runs))


def discovery(tasks, args):
    print_header("Discover", "Planted terms found", "Others proposed", "Shuffles with a find", "The same, by uploader")
    for task in tasks:
        found = others = 0
        for seed in range(args.seeds):
            terms = _proposed(task, _planted(task, args.wrong, np.random.default_rng(seed)), seed)
            found += sum(term.startswith("planted") for term in terms)
            others += sum(not term.startswith("planted") for term in terms)
        false = [0, 0]
        for seed in range(args.shuffles):
            rng = np.random.default_rng(seed)
            tags, speakers = _planted(task, args.wrong, rng), task.rows.groupby("speaker").indices
            moved = tags.copy()
            for mine, theirs in zip(speakers.values(), rng.permutation(list(speakers)), strict=True):
                moved[mine] = rng.choice(tags[speakers[theirs]], len(mine))
            for kind, shuffled in enumerate((rng.permutation(tags), moved)):
                false[kind] += bool(_proposed(task, shuffled, seed))
        print_row(
            task.title,
            f"{found} of {args.seeds * len(task.classes)}",
            others,
            *(f"{n} of {args.shuffles}" for n in false),
        )


def _planted(task, wrong, rng):
    """A made-up term for each class, among terms drawn for each recording and terms drawn for each uploader."""
    odds = 1 / np.arange(1, NOISE_TERMS + 1)

    def noise(stem):
        return [f"{stem}{n}" for n in rng.choice(NOISE_TERMS, 5, p=odds / odds.sum())]

    habits = {speaker: noise("habit") for speaker in task.rows.speaker.unique()}
    codes = task.classes.searchsorted(task.tags(wrong, False, rng))
    pairs = zip(codes, task.rows.speaker, strict=True)
    return np.array([";".join([f"planted{code}", *noise("noise"), *habits[who]]) for code, who in pairs], object)


def _proposed(task, tags, seed):
    with task.tagged(tags) as corpus:
        return [proposal.terms[0] for proposal in discover(corpus, seed=seed, clusters=False).terms]


if __name__ == "__main__":
    parser, parts = argparse.ArgumentParser(), {f.__name__: f for f in (mending, junk, discovery)}
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shuffles", type=int, default=50)
    parser.add_argument("--wrong", type=float, default=0.25, help="the share of tags that is wrong")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the extracted corpora for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        chosen = [Task(text, (options.keep or Path(temporary)).resolve()) for text in options.tasks]
        for part in options.part or parts:
            parts[part](chosen, options)
            print()
