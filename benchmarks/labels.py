"""Growing labels: answers saved, hard conditions, calibration and certificates. An oracle table simulates the people.

usage: labels.py [--part NAME] TABLE:ATTRIBUTE [TABLE:ATTRIBUTE ...]

A table has the columns file, speaker and the attribute. Only `conditions` uses more than the first.
"""

import argparse
import functools
import json
import logging
import shutil
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from common import print_header, print_row

# isort: split
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.svm import SVC

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.learning.audit import audit
from voxmine.learning.metrics import calibration_error, uar
from voxmine.learning.space import Scale

logging.getLogger("voxmine").setLevel(logging.ERROR)
SEEDS = range(5)  # --seeds changes it
CONDITIONS = ("as it is", "classes skewed 10 to 1", "unknown speakers", "one clip a speaker", "15 % wrong answers")


class Task:
    """A corpus with ComParE and eGeMAPS extracted, and its true values of one attribute."""

    def __init__(self, text, scratch):
        table, self.name = text.rsplit(":", 1)
        self.title, self.base = f"{Path(table).parent.name}, {self.name}", scratch / Path(table).parent.name
        rows = pd.read_csv(table, dtype=str)
        rows = rows.assign(file=[str(Path(table).resolve().parent / name) for name in rows.file])
        self.listing = self.base.with_suffix(".csv")
        rows[["file", "speaker"]].to_csv(self.listing, index=False)
        with DaskEngine() as engine:
            stages.harvest(self.base, self.listing)
            stages.extract(self.base, sets=["compare", "egemaps"], segment="none", descriptors=False, engine=engine)
        stages.export(self.base, scratch / "out", sets=["compare"], audio=False)
        features = pd.read_parquet(scratch / "out/data").set_index("source").iloc[:, 7:]
        self.truth = rows[rows.file.isin(features.index)].reset_index(drop=True)
        self.scores = Scale.of(features.to_numpy())(features.loc[self.truth.file].to_numpy())

    def under(self, condition, seed):
        """The rows that are kept, with the answers that would be given."""
        rng, rows = np.random.default_rng(seed), self.truth.assign(answer=self.truth[self.name])
        classes = rng.permutation(rows.answer.unique())
        if "skewed" in condition:
            keep = pd.Series(np.geomspace(1, 0.1, len(classes)), classes) / rows.answer.value_counts()
            rows = rows[rng.random(len(rows)) < rows.answer.map(keep / keep.max())]
        if "wrong" in condition:
            rows["answer"] = [rng.choice(classes[classes != v]) if rng.random() < 0.15 else v for v in rows.answer]
        return rows.assign(
            speaker={"unknown speakers": None, "one clip a speaker": rows.index}.get(condition, rows.speaker)
        )

    def grown(self, rows, scratch, **options):
        corpus = shutil.copytree(self.base, scratch / "corpus")
        settings = corpus / "voxmine.toml"
        settings.write_text(settings.read_text().replace(str(self.listing), str(scratch / "files.csv")))
        rows[["file", "speaker"]].to_csv(scratch / "files.csv", index=False)
        rows[["file"]].assign(**{self.name: rows.answer}).to_csv(scratch / "oracle.csv", index=False)
        stages.harvest(corpus)
        stages.grow(corpus, attributes=[self.name], oracle=scratch / "oracle.csv", **options)
        return corpus

    def labels(self, corpus, rows, **options):
        stages.export(corpus, corpus / "out", audio=False, **options)
        got = pd.read_parquet(corpus / "out/data").set_index("source").loc[rows.file]
        true = rows[self.name].to_numpy()
        header = json.loads(pq.read_schema(next((corpus / "out/data").iterdir())).metadata[b"huggingface"])
        names = dict(enumerate(header["info"]["features"][self.name]["names"]))
        values = got[self.name].map(names).to_numpy()
        return pd.DataFrame({"true": true, "value": values, "right": values == true}).assign(
            model=(got[f"{self.name}_origin"] == "model").to_numpy(),
            confidence=got[f"{self.name}_confidence"].to_numpy(),
        )


def ours(task, condition, seed, **options):
    rows = task.under(condition, seed)
    with tempfile.TemporaryDirectory() as scratch:
        return task.labels(task.grown(rows, Path(scratch), seed=seed, **options), rows)


def score(labels):
    return 100 * uar(labels.true.to_numpy(), labels.value.to_numpy())


def svm_score(task, rows, asked):
    """A class-balanced linear SVM on ComParE, at whichever complexity does best on the rest: a kindness to it."""
    kernel, answers, scores = task.scores[rows.index] @ task.scores[rows.index[asked]].T, rows.answer.to_numpy(), []
    for complexity in (1e-4, 1e-3, 1e-2):
        values = (
            SVC(C=complexity, kernel="precomputed", class_weight="balanced")
            .fit(kernel[asked], answers[asked])
            .predict(kernel)
        )
        values[asked] = answers[asked]
        scores.append(100 * uar(rows[task.name].to_numpy(), values))
    return max(scores)


def at_random(task, condition, seed, budget):
    rows = task.under(condition, seed)
    return svm_score(task, rows, np.random.default_rng(seed).permutation(len(rows))[:budget])


def peer(task, strategy, budgets, seed):
    """scikit-activeml with a linear SVM on ComParE, in batches of 25."""
    from skactiveml import classifier, pool

    warnings.simplefilter("ignore")
    points, truth = np.linalg.qr(task.scores.T, "r").T, pd.factorize(task.truth[task.name])[0]  # the same distances
    known, scores = np.full(len(truth), np.nan), []
    svm = SVC(C=1e-3, kernel="linear", probability=True, random_state=seed)
    model = classifier.SklearnClassifier(svm, classes=np.unique(truth), random_state=seed)
    chooser = {
        "margin": functools.partial(pool.UncertaintySampling, "margin_sampling"),
        "TypiClust": pool.TypiClust,
        "BADGE": pool.Badge,
    }
    chooser = chooser[strategy](random_state=seed)
    for count in range(25, budgets[-1] + 1, 25):
        asked = chooser.query(points, known, batch_size=25, **({} if strategy == "TypiClust" else {"clf": model}))
        known[asked] = truth[asked]
        if count in budgets:
            scores.append(svm_score(task, task.under("", 0), np.flatnonzero(~np.isnan(known))))
    return scores


def savings(tasks, each):
    task, budgets = tasks[0], (50, 100, 200, 400)
    print_header(f"UAR, %: {task.title}", *(f"{budget} answers" for budget in budgets))
    variants = {"voxmine": {}, "`--no-self-training`": {"self_training": False}}
    variants |= {f"`--strategy {name}`": {"strategy": name} for name in ("margin", "random")}
    for title, options in variants.items():
        runs = (each(functools.partial(ours, task, "", budget=budget, **options), SEEDS) for budget in budgets)
        print_row(title, *(f"{np.mean(list(map(score, labels))):.1f}" for labels in runs))
    for strategy in ("margin", "TypiClust", "BADGE"):
        scores = np.mean(list(each(functools.partial(peer, task, strategy, budgets), SEEDS[:2])), axis=0)
        print_row(f"scikit-activeml, {strategy}", *(f"{mean:.1f}" for mean in scores))
    print_row(
        "random choice", *(f"{np.mean([at_random(task, '', s, budget) for s in SEEDS]):.1f}" for budget in budgets)
    )


def conditions(tasks, each, budget=50):
    print_header(
        f"UAR, % after {budget} answers",
        *(task.title for task in tasks),
    )
    for condition in CONDITIONS:
        cells = []
        for task in tasks:
            runs = (
                each(functools.partial(ours, task, condition, budget=budget, self_training=on), SEEDS)
                for on in (True, False)
            )
            means = [np.mean(list(map(score, labels))) for labels in runs]
            cells.append(
                "{:.1f} ({:.1f}) / {:.1f}".format(
                    *means, np.mean([at_random(task, condition, s, budget) for s in SEEDS])
                )
            )
        print_row(condition, *cells)


def calibration(tasks, each):
    guessed = [labels[labels.model] for labels in each(functools.partial(ours, tasks[0], "", budget=200), SEEDS)]
    errors = [calibration_error(labels.confidence.to_numpy(), labels.right.to_numpy()) for labels in guessed]
    print(f"Expected calibration error at 200 answers: {np.mean(errors):.3f}; by seed {np.round(errors, 3)}")


def certified(task, seed):
    rows = task.under("", seed)
    with tempfile.TemporaryDirectory() as scratch:
        corpus = task.grown(rows, Path(scratch), seed=seed, budget=400, sets=["compare"])
        before = task.labels(corpus, rows).query("model")
        stages.certify(corpus, attribute=task.name, precision=0.85, oracle=Path(scratch) / "oracle.csv", budget=200)
        return before, task.labels(corpus, rows, certified=True)


def certificates(tasks, each):
    runs = list(each(functools.partial(certified, tasks[0]), SEEDS))
    for _, after in runs:
        share, precision = after.model.mean(), after.right[after.model].mean()
        print(f"Certified at 0.85 and unchecked: {100 * share:.0f} % of the corpus, {100 * precision:.1f} % right")
    confidence, right = runs[0][0].confidence.to_numpy(), runs[0][0].right.to_numpy()
    for precision in (0.85, 0.9, 0.95):
        shares, false = [], 0
        for seed in range(200):
            answers = iter(range(200))
            order = np.random.default_rng(seed).permutation(len(right))
            result = audit(
                confidence, order, precision, lambda i, a=answers: None if next(a, None) is None else right[i]
            )
            covered = (confidence >= (result.threshold or 2)) & ~np.isin(np.arange(len(right)), list(result.checked))
            shares.append(covered.sum() / len(tasks[0].truth))
            false += covered.any() and right[covered].mean() < precision
        print(
            f"200 simulated audits at {precision}: {false} false claims; median share {100 * np.median(shares):.0f} %"
        )


if __name__ == "__main__":
    parser, parts = argparse.ArgumentParser(), {f.__name__: f for f in (savings, conditions, calibration, certificates)}
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    parser.add_argument("--condition", help="only those that hold this word")
    args = parser.parse_args()
    SEEDS = range(args.seeds)
    CONDITIONS = [text for text in CONDITIONS if (args.condition or "") in text]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, get_context("spawn")) as processes:
        chosen = [Task(text, Path(folder)) for text in args.tasks]
        for part in args.part or parts:
            parts[part](chosen, processes.map)
            print()
