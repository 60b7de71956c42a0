"""`report`: one HTML file that needs nothing else, about what a corpus holds and how good its labels are."""

import datetime
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ..corpus.activity import duration
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError
from ..corpus.store import Location, Store
from .counts import by_reason, hours_in, problems_in
from .curves import REPORT
from .drifting import drifts_of
from .evidence import Evidence, answers_spent, attributes_in_use
from .findings import Findings
from .mapping import VoiceMap, map_voices
from .robustness import charts_of
from .versions import history

_SHOWN, _COLOURS = 12, 9  # sources and licences; classes on the map
_HOURS = f"""
SELECT CASE WHEN place > {{most}} THEN 'others' ELSE name END, sum(clips), sum(seconds) FROM (
    SELECT coalesce({{column}}, 'not stated') AS name, count(*) AS clips, sum("end" - start) / {RATE} AS seconds,
           row_number() OVER (ORDER BY seconds DESC, name) AS place FROM clips GROUP BY 1
) GROUP BY 1 ORDER BY min(place)
"""
_LEFT_OUT = {
    "repost": ("SELECT count(DISTINCT clip_id) FROM moved", "clips that another recording has too"),
    "not speech": ("SELECT count(*) FROM clips WHERE speechless", "clips, by the raters' word"),
}


@dataclass(frozen=True)
class Reported:
    file: str

    def __str__(self) -> str:
        return f"The report is {self.file}"


@rereading
def report(corpus: Location, out: Location | None = None, *, audio: bool = True) -> Reported:
    """Write it to `out`, by default `CORPUS/report.html`. With `audio`, it holds a few seconds of some clips."""
    opened = Corpus(corpus)
    folder, _, name = (os.fspath(out) if out else f"{opened}/{REPORT}").rpartition("/")
    if not name.lower().endswith((".html", ".htm")):
        raise VoxmineError(f"The report is HTML, so {out} would mislead. End its name in .html.")
    with Catalogue(opened) as catalogue:
        problems = problems_in(catalogue)
        examples = {problem.reason: f"{problem.item}: {problem.detail}" for problem in reversed(problems)}
        dropped = [(reason, count, examples[reason]) for reason, count in by_reason(problems).items()]
        dropped += [
            (why, count, what) for why, (sql, what) in _LEFT_OUT.items() if (count := catalogue.rows(sql)[0][0])
        ]
        evidence = [Evidence(catalogue, attribute) for attribute in attributes_in_use(catalogue)]
        traits = {each.attribute.name: each.labels().values for each in evidence if each.attribute.kind == "class"}
        voices = map_voices(catalogue, audio=audio)
        contents = {
            "name": opened.store.root.rpartition("/")[2],
            "today": datetime.date.today().isoformat(),
            "hours": hours_in(catalogue),
            "clips": catalogue.count,
            "speakers": catalogue.speakers,
            "answers": answers_spent(catalogue),
            "sources": catalogue.rows(_HOURS.format(column="origin", most=_SHOWN)),
            "licences": catalogue.rows(_HOURS.format(column="licence", most=_SHOWN)),
            "dropped": sorted(dropped, key=lambda row: -row[1]),
            "findings": [Findings.of(each, traits) for each in evidence],
            "charts": charts_of(opened),
            "drifts": drifts_of(opened)[::-1],
            "versions": history(opened.store),
            "map": voices and _drawn(catalogue, voices, evidence),
        }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    templates.filters |= {"duration": duration, "count": "{:,}".format, "percent": "{:.0%}".format}
    target = Store.at(folder or ("/" if os.fspath(out or "").startswith("/") else "."))
    target.replace(name, templates.get_template("report.html").render(contents).encode())
    return Reported(f"{target}/{name}")


def _drawn(catalogue: Catalogue, voices: VoiceMap, evidence: list[Evidence]) -> dict[str, Any]:
    """The map as plain values. Each way to colour it has its classes, and each point's index among them or -1."""
    columns = {}
    for each in evidence:
        values = pd.Series(each.grown().labels.values[voices.numbers])
        if each.attribute.kind == "number" and values.nunique() > _COLOURS:
            bins = pd.qcut(values.astype(float), 4, duplicates="drop")
            values = bins.map(lambda span: f"{span.left:.3g} to {span.right:.3g}", na_action="ignore").astype(object)
        columns[each.attribute.name] = values
    sql = "SELECT origin AS source, speaker FROM clips SEMI JOIN mapped USING (number) ORDER BY number"
    colourings = []
    for name, values in (columns | dict(catalogue.query(sql).to_pandas().items())).items():
        if classes := sorted(values.value_counts().index[:_COLOURS]):
            colourings.append(
                {"name": name, "classes": classes, "points": pd.Index(classes).get_indexer(values).tolist()}
            )
    places = np.round(voices.places.astype(float), 3).tolist()
    return {
        "set": voices.set,
        "places": places,
        "names": voices.names,
        "sounds": voices.sounds,
        "colourings": colourings,
    }
