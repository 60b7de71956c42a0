"""`status`: what a corpus holds and what failed. It needs no lease, so it answers while a job runs."""

from dataclasses import asdict, dataclass
from typing import Any

from ..corpus.activity import Activity, duration
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import counted, listed
from ..corpus.lease import running
from ..corpus.places import Places
from ..corpus.store import Location
from ..harvest.addresses import without_secrets
from .certificates import Certificate, certificate_of
from .counts import Counts, by_reason
from .evidence import Evidence, answers_spent
from .problems import Problem, changed_since
from .sets import extracted_sets, features_table
from .tallies import Tally


@dataclass(frozen=True)
class Status:
    """`hours` is of the clips; `waiting` counts recordings not yet cut; `sets` counts the clips that have each.

    `running` is what a command that writes to the corpus is doing now.
    """

    corpus: str
    sources: dict[str, str]
    files: int
    recordings: int
    waiting: int
    hours_harvested: float
    hours_measured: float
    clips: int
    hours: float
    speakers: int
    sets: dict[str, int]
    answers: int
    attributes: dict[str, Tally]
    certificates: dict[str, Certificate]
    problems: list[Problem]
    running: Activity | None

    @property
    def reasons(self) -> dict[str, int]:
        return by_reason(self.problems)

    def as_json(self) -> dict[str, Any]:
        problems, running = [problem._asdict() for problem in self.problems], self.running and self.running.as_json()
        return asdict(self) | {"problems": problems, "reasons": self.reasons, "running": running}

    def __str__(self) -> str:
        waiting = f", {self.waiting:,} not yet extracted" if self.waiting else ""
        rows = [
            ("corpus", self.corpus),
            ("sources", listed(self.sources.values())),
            ("recordings", f"{self.recordings:,} in {counted(self.files, 'file')}{waiting}"),
            (
                "audio",
                f"{duration(3600 * self.hours_harvested)} harvested, {duration(3600 * self.hours_measured)} measured",
            ),
            ("clips", f"{self.clips:,}, {duration(3600 * self.hours)}, {self.speakers:,} known speakers"),
            ("features", ", ".join(f"{name} of {clips:,} clips" for name, clips in self.sets.items())),
            ("answers", f"{self.answers:,}"),
            *(("labels", str(counts)) for counts in self.attributes.values()),
            *(("certified", f"{name}: {certificate}") for name, certificate in self.certificates.items()),
            ("problems", ", ".join(f"{count:,} {reason}" for reason, count in self.reasons.items())),
            *([("running", f"{self.running.stage}: {self.running}")] if self.running else []),
        ]
        return "\n".join(f"{title:<11} {text or 'none'}" for title, text in rows)


@rereading
def status(corpus: Location) -> Status:
    opened = Corpus(corpus)
    with Catalogue(opened) as catalogue:
        files, recordings, waiting = catalogue.rows("""
            SELECT count(DISTINCT path) FILTER (NOT gone), count(DISTINCT recording_id),
                   count(DISTINCT recording_id) FILTER (part_id NOT IN (SELECT part_id FROM parts))
            FROM entries WHERE current""")[0]
        counts, speakers = Counts.of(catalogue), catalogue.speakers
        sets = {
            name: int(Places.of(catalogue, features_table(opened, name)).present.sum())
            for name in extracted_sets(opened)
        }
        audited = (a for a in opened.settings.attributes if opened.log.shards(f"certificates/{a.key}"))
        certificates = {a.name: found for a in audited if (found := certificate_of(Evidence(catalogue, a))[0])}
        problems = list(dict.fromkeys(counts.problems + changed_since(catalogue)))
        sources = {source.name: without_secrets(source.location) for source in opened.settings.sources}
        harvested, measured, speech = counts.hours.values()
        return Status(
            str(opened), sources, files, recordings, waiting, harvested, measured, catalogue.count, speech, speakers,
            sets, answers_spent(catalogue), counts.attributes, certificates, problems, running(opened.store),
        )  # fmt: skip
