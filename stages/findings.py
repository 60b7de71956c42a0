"""What the report says of one attribute. Accuracy is only ever of trusted labels whose speakers were held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus.attributes import Attribute
from ..corpus.audio import RATE
from ..learning.metrics import ccc, mae, uar
from .certificates import Certificate, certificate_of
from .evidence import Evidence
from .listening import held_out
from .rating import Standing
from .tallies import Tally, model_facts, tally

_MOST_CLASSES, _MOST_GROUPS, _LEAST = 16, 8, 5  # shown; and the labels that a subgroup or a bin needs
_CONDITIONS = f"""
SELECT origin AS source, CASE WHEN snr < 15 THEN 'under 15 dB' WHEN snr < 30 THEN '15 to 30 dB' WHEN snr >= 30
       THEN 'over 30 dB' END AS "signal to noise",
       CASE WHEN "end" - start < {2 * RATE} THEN 'under 2 s' WHEN "end" - start < {5 * RATE} THEN '2 to 5 s'
       ELSE 'over 5 s' END AS length, speaker NOT NULL AS named
FROM clips SEMI JOIN tested USING (number) ORDER BY number
"""


@dataclass(frozen=True)
class Accuracy:
    """Of `labels` that were held out. `calibration` has, for each bin, its mean confidence, share right and size.

    `confusion` is [true, said]. `subgroups` give, by what divides them, each one's name, size and share right.
    """

    labels: int
    measures: dict[str, str]
    confusion: pd.DataFrame | None
    calibration: list[tuple[float, float, int]]
    subgroups: dict[str, list[tuple[str, int, float]]]
    speakers_known: bool
    actively_chosen: bool


@dataclass(frozen=True)
class Findings:
    """`curve` has points of trusted labels, and the share of all labels that the model then expected to be right."""

    attribute: Attribute
    tally: Tally
    classes: list[tuple[str, int]]
    curve: Sequence[Sequence[float]]
    certificate: Certificate | None
    accuracy: Accuracy | None
    standing: Standing

    @classmethod
    def of(cls, evidence: Evidence, traits: Mapping[str, np.ndarray]) -> "Findings":
        """`traits` are other attributes' trusted classes, by clip."""
        attribute, labels = evidence.attribute, evidence.grown().labels
        counts = pd.Series(labels.values).value_counts()[: _MOST_CLASSES * (attribute.kind != "number")]
        curve = (model_facts(evidence.catalogue.corpus, attribute) or {}).get("curve", [])
        parts = certificate_of(evidence)[0], _accuracy(evidence, traits), Standing.of(evidence)
        return cls(attribute, tally(evidence, labels), list(counts.items()), curve, *parts)


def _accuracy(evidence: Evidence, traits: Mapping[str, np.ndarray]) -> Accuracy | None:
    rows, kind = held_out(evidence), evidence.attribute.kind
    if len(rows) < _LEAST:
        return None
    truth, said = rows.truth.to_numpy(object), rows.value.to_numpy(object)
    measures, confusion = {"Right": f"{rows.right.mean():.0%}"}, None
    if kind == "number":
        measures = {"Within the tolerance": measures["Right"], "CCC": f"{ccc(truth, said):.2f}"}
        measures["Mean error"] = f"{mae(truth, said):.3g}"
    elif kind == "class":
        measures |= {"UAR": f"{uar(truth, said):.0%}", "Chance": f"{1 / len(set(truth)):.0%}"}
        if len(names := sorted({*truth, *said}, key=str.casefold)) <= _MOST_CLASSES:
            confusion = pd.crosstab(truth, said).reindex(index=names, columns=names, fill_value=0)
    bins = np.array_split(np.argsort(rows.confidence.to_numpy(), kind="stable"), min(max(len(rows) // 20, 1), 10))
    calibration = [(rows.confidence[each].mean(), rows.right[each].mean(), len(each)) for each in bins]

    evidence.catalogue.offer("tested", pa.table({"number": rows.number.to_numpy()}))
    conditions = evidence.catalogue.query(_CONDITIONS).to_pandas()
    known = bool(conditions.pop("named").all())
    others = {name: values[rows.number] for name, values in traits.items() if name != evidence.attribute.name}
    subgroups = {}
    for name, column in (others | dict(conditions.items())).items():
        groups = rows.right.groupby(np.asarray(column, object)).agg(["size", "mean"]).query(f"size >= {_LEAST}")
        if len(groups) > 1:
            subgroups[name] = list(groups.nlargest(_MOST_GROUPS, "size").itertuples(name=None))
    return Accuracy(len(rows), measures, confusion, calibration, subgroups, known, evidence.actively_chosen)
