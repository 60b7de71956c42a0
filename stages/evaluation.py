"""The results of `evaluate`, and how they are printed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..corpus.printing import aligned

CLEAN = "clean"
_LEGEND = (
    "ST: single target. ECC, ECR: ensembles of classifier chains, of class relevance. OMT: other labels given.\n"
    "Each clip counts alone here, and the complexity is tuned without the test speakers."
)


@dataclass(frozen=True)
class Evaluation:
    """`results` by attribute: `uar`, or `ccc` and `mae`, on the test speakers, and more."""

    results: dict[str, dict[str, Any]]

    def __getitem__(self, attribute: str) -> dict[str, Any]:
        return self.results[attribute]

    def as_json(self) -> dict[str, dict[str, Any]]:
        return self.results

    def __str__(self) -> str:
        first = next(iter(self.results.values()))
        labels = f", with up to {first['labels']:,} labels" if "labels" in first else ""
        parts = [f"{title_of(first)}, cross-validated over speakers{labels}."]
        if "test" in first:
            rows: list[Sequence[str]] = [("UAR or CCC, %", *first["test"])]
            for part in ("development", "test"):
                rows.append((f"{part.title()} set",))
                rows += [(f"  {n}", *(f"{100 * v:.1f}" for v in r[part].values())) for n, r in self.results.items()]
            parts += [aligned(rows), _LEGEND]
        return "\n\n".join([*parts, *map(_details, self.results, self.results.values())])


@dataclass(frozen=True)
class Comparison:
    """An evaluation for each model on each set, all on the same folds."""

    evaluations: list[Evaluation]

    def __getitem__(self, attribute: str) -> dict[str, dict[str, Any]]:
        return self.as_json()[attribute]

    def as_json(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Results by attribute, model and set."""
        nested: dict[str, dict[str, dict[str, Any]]] = {}
        for name, result in (pair for evaluation in self.evaluations for pair in evaluation.results.items()):
            nested.setdefault(name, {}).setdefault(result["model"], {})[_input(result)] = result
        return nested

    def __str__(self) -> str:
        parts = []
        for name, models in self.as_json().items():
            results = [result for of_model in models.values() for result in of_model.values()]
            sets, key = list(dict.fromkeys(map(_input, results))), measure_of(results[0])
            rows = [
                (
                    model,
                    *(
                        f"{100 * r[s][key]:.1f}{'*' * _guesses(r[s])} ({r[s]['seconds']:.0f} s)" if s in r else ""
                        for s in sets
                    ),
                )
                for model, r in models.items()
            ]
            corner = f"{name}{_under(results[0])}, {key.upper()} %"
            parts.append("\n".join([aligned([(corner, *sets), *rows]), *_cautions(results[0])]))
            parts += [_conditions({title_of(result): result for result in results})] if _under(results[0]) else []
        legend = "On unseen speakers. Times are one core's, for all folds and attributes. * is no better than guessing."
        return "\n\n".join([*parts, legend])


def measure_of(result: dict[str, Any]) -> str:
    return "uar" if "uar" in result else "ccc"


def title_of(result: dict[str, Any]) -> str:
    return f"{result['model']} on {_input(result)}" + ", augmented" * ("augmented" in result)


def _under(result: dict[str, Any]) -> str:
    return f" under {result['condition']}" if "condition" in result else ""


def _conditions(results: dict[str, dict[str, Any]]) -> str:
    rows = [
        (name, *(f"{100 * each:.1f}" for each in result["by_condition"].values())) for name, result in results.items()
    ]
    return aligned([("", *next(iter(results.values()))["by_condition"]), *rows])


def _input(result: dict[str, Any]) -> str:
    return " and ".join(result["sets"]) or "audio"


def _guesses(result: dict[str, Any]) -> bool:
    return bool(result[f"{measure_of(result)}_interval"][0] <= result.get("chance", 0))


def _cautions(result: dict[str, Any]) -> Iterator[str]:
    if result["pooled"]:
        yield "A known speaker is judged once, on all their clips."
    if result["actively_chosen"]:
        yield "Some of these clips were chosen actively, so they are no fair sample of the corpus."
    if not result["speakers_known"]:
        yield "Some speakers are not known, so one may be in both training and test, which flatters the figure."


def _details(name: str, result: dict[str, Any]) -> str:
    measures = [
        "{} {:.3f} (95 %: {:.3f} to {:.3f})".format(key.upper(), result[key], *result[f"{key}_interval"])
        for key in ("uar", "ccc", "mae")
        if key in result
    ]
    groups = "speakers" if result["speakers_known"] else "speakers or recordings"
    tested = f"{result['clips']:,} clips of {result['speakers']:,} {groups}"
    lines = [f"{name}{_under(result)}: {', '.join(measures)}, on {tested}"]
    lines += [_conditions({f"{measure_of(result).upper()} %": result})] if _under(result) else []
    lines += ["This is no better than guessing."] * _guesses(result) + list(_cautions(result))
    if "per_clip" in result:
        lines.append(f"Each clip by itself gives {result['per_clip']:.3f}.")
    if "confusion" in result:
        counts = ((true, *map(str, row)) for true, row in zip(result["classes"], result["confusion"], strict=True))
        lines.append(aligned([("true \\ predicted", *result["classes"]), *counts]))
    return "\n".join(lines)
