"""What `evaluate --degrade` has found, kept for the report's curves of accuracy against level."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ..corpus import schemas
from ..corpus.corpus import Corpus
from .evaluation import CLEAN, Evaluation, measure_of, title_of

if TYPE_CHECKING:
    from .conditions import Condition

TABLE = "robustness"
_MOST_CURVES = 4


@dataclass(frozen=True)
class Chart:
    """For each model, the `curves` have a figure or None at each of the `levels`, the first of which is clean."""

    target: str
    kind: str
    unit: str
    measure: str
    date: str
    levels: list[str]
    curves: dict[str, list[float | None]]


def save_robustness(corpus: Corpus, evaluations: Sequence[Evaluation], tests: Sequence["Condition"]) -> None:
    """Earlier levels of a curve stay, as long as its figure for clean speech shows that nothing else has changed."""
    from ..features.degrading import KINDS

    noises = {each.degradation.kind: each.noises.key for each in tests if each.degradation}
    rows = [
        {"target": target, "model": title_of(result), "measure": measure_of(result), "kind": kind}
        | {"unit": KINDS[kind].unit, "noise": noises[kind], "level": float(level)}
        | {"value": value, "clean": round(result["by_condition"][CLEAN], 9), "date": datetime.date.today().isoformat()}
        for evaluation in evaluations
        for target, result in evaluation.results.items()
        for (kind, _, level), value in ((name.partition(":"), each) for name, each in result["by_condition"].items())
        if kind != CLEAN
    ]
    every = pd.DataFrame(corpus.read(TABLE, schemas.ROBUSTNESS).to_pylist() + rows)
    every = every[every.noise == every.groupby("kind").noise.transform("last")]
    every = every[every.clean == every.groupby(["target", "model"]).clean.transform("last")]
    kept = every.drop_duplicates(["target", "model", "kind", "level"], keep="last").to_dict("records")
    corpus.replace_table(TABLE, corpus.store.write_shard(TABLE, schemas.ROBUSTNESS, kept))


def charts_of(corpus: Corpus) -> list[Chart]:
    """Levels go from the mildest to the worst, and a shifted pitch from low to high."""
    charts = []
    for (target, kind), rows in corpus.read(TABLE, schemas.ROBUSTNESS).to_pandas().groupby(["target", "kind"]):
        rows = rows[rows.model.isin(rows.model.unique()[-_MOST_CURVES:])]
        table = rows.pivot(index="model", columns="level", values="value")
        table = table.sort_index(axis=1, ascending=kind in ("reverb", "pitch"))
        clean, last = rows.groupby("model").clean.last(), rows.iloc[-1]
        curves = {model: [clean[model], *(None if pd.isna(v) else v for v in row)] for model, row in table.iterrows()}
        levels = [CLEAN, *(f"{level:g}" for level in table.columns)]
        charts.append(Chart(target, kind, last.unit, last.measure.upper(), last.date, levels, curves))
    return charts
