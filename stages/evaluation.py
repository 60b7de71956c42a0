"""The results of `evaluate`, and how they are printed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..learning.trial import METHODS, PARTS

_LEGEND = (
    "ST: single target. ECC, ECR: ensembles of classifier chains, of class relevance. OMT: other labels given.\n"
    "Linear SVMs on {sets}, cross-validated over speakers; the complexity is tuned without the test speakers."
)


@dataclass(frozen=True)
class Evaluation:
    """`results` by attribute: `uar`, or `ccc` and `mae`, of single-target models on the test speakers, and more."""

    results: dict[str, dict[str, Any]]

    def __getitem__(self, attribute: str) -> dict[str, Any]:
        return self.results[attribute]

    def as_json(self) -> dict[str, dict[str, Any]]:
        return self.results

    def __str__(self) -> str:
        rows: list[Sequence[str]] = [("UAR or CCC, %", *METHODS)]
        for part in PARTS:
            rows.append((f"{part.title()} set",))
            rows += [(f"  {name}", *(f"{100 * r[part][m]:.1f}" for m in METHODS)) for name, r in self.results.items()]
        sets = " and ".join(next(iter(self.results.values()))["sets"])
        return "\n\n".join(
            [_aligned(rows), _LEGEND.format(sets=sets), *map(_details, self.results, self.results.values())]
        )


def _details(name: str, result: dict[str, Any]) -> str:
    measures = [
        "{} {:.3f} (95 %: {:.3f} to {:.3f})".format(key.upper(), result[key], *result[f"{key}_interval"])
        for key in ("uar", "ccc", "mae")
        if key in result
    ]
    groups = "speakers" if result["speakers_known"] else "speakers or recordings"
    lines = [f"{name}: {', '.join(measures)}, on {result['clips']:,} clips of {result['speakers']:,} {groups}"]
    if result["uar_interval" if "uar" in result else "ccc_interval"][0] <= result.get("chance", 0):
        lines.append("This is no better than guessing.")
    if result["actively_chosen"]:
        lines.append("Some of these clips were chosen actively, so they are no fair sample of the corpus.")
    if not result["speakers_known"]:
        lines.append("Some speakers are not known, so one may be in both training and test, which flatters the figure.")
    if "confusion" in result:
        counts = ((true, *map(str, row)) for true, row in zip(result["classes"], result["confusion"], strict=True))
        lines.append(_aligned([("true \\ predicted", *result["classes"]), *counts]))
    return "\n".join(lines)


def _aligned(rows: Iterable[Sequence[str]]) -> str:
    table = list(rows)
    widths = [max(len(row[i]) for row in table if i < len(row)) for i in range(len(table[0]))]
    return "\n".join(
        "  ".join(cell.rjust(widths[i]) if i else cell.ljust(widths[0]) for i, cell in enumerate(row)).rstrip()
        for row in table
    )
