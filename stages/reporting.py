"""`status`: what a corpus holds and what failed. It needs no lease, so it answers while a job runs."""

from dataclasses import asdict, dataclass
from typing import Any

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.errors import AudioError, listed
from ..corpus.places import Places
from ..corpus.recordings import Copy, intact
from ..corpus.store import Location
from ..harvest.addresses import without_secrets
from .certificates import Certificate, certificate_of
from .evidence import Evidence, answers_spent, attributes_in_use
from .problems import Problem, extract_problems, harvest_problems
from .progress import duration
from .sets import extracted_sets, features_table
from .tallies import Tally, tally


@dataclass(frozen=True)
class Status:
    """`hours` is of the clips; `waiting` counts recordings not yet cut; `sets` counts the clips that have each."""

    corpus: str
    sources: dict[str, str]
    files: int
    recordings: int
    waiting: int
    clips: int
    hours: float
    speakers: int
    sets: dict[str, int]
    answers: int
    attributes: dict[str, Tally]
    certificates: dict[str, Certificate]
    problems: list[Problem]

    @property
    def reasons(self) -> dict[str, int]:
        reasons = [problem.reason for problem in self.problems]
        return {reason: reasons.count(reason) for reason in sorted(set(reasons))}

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"problems": [problem._asdict() for problem in self.problems], "reasons": self.reasons}

    def __str__(self) -> str:
        waiting = f", {self.waiting:,} not yet extracted" if self.waiting else ""
        rows = [
            ("corpus", self.corpus),
            ("sources", listed(self.sources.values())),
            ("recordings", f"{self.recordings:,} in {self.files:,} files{waiting}"),
            ("clips", f"{self.clips:,}, {duration(3600 * self.hours)}, {self.speakers:,} known speakers"),
            ("features", ", ".join(f"{name} of {clips:,} clips" for name, clips in self.sets.items())),
            ("answers", f"{self.answers:,}"),
            *(("labels", str(counts)) for counts in self.attributes.values()),
            *(("certified", f"{name}: {certificate}") for name, certificate in self.certificates.items()),
            ("problems", ", ".join(f"{count:,} {reason}" for reason, count in self.reasons.items())),
        ]
        return "\n".join(f"{title:<11} {text or 'none'}" for title, text in rows)


def status(corpus: Location) -> Status:
    opened = Corpus(corpus)
    with Catalogue(opened) as catalogue:
        files, recordings, waiting = catalogue.rows("""
            SELECT count(DISTINCT path) FILTER (NOT gone), count(DISTINCT recording_id),
                   count(DISTINCT recording_id) FILTER (part_id NOT IN (SELECT part_id FROM parts))
            FROM entries WHERE current""")[0]
        hours, speakers = catalogue.rows(
            'SELECT coalesce(sum("end" - start), 0) / 57600000, count(DISTINCT speaker) FROM clips'
        )[0]
        sets = {
            name: int(Places.of(catalogue, features_table(opened, name)).present.sum())
            for name in extracted_sets(opened)
        }
        tallies, certificates = {}, {}
        for attribute in attributes_in_use(catalogue):
            tallies[attribute.name] = tally(evidence := Evidence(catalogue, attribute))
            if certificate := certificate_of(evidence)[0]:
                certificates[attribute.name] = certificate
        problems = harvest_problems(catalogue) + extract_problems(catalogue) + _changed_since(catalogue)
        sources = {source.name: without_secrets(source.location) for source in opened.settings.sources}
        spent = answers_spent(catalogue)
        return Status(
            str(opened), sources, files, recordings, waiting, catalogue.count, hours, speakers, sets, spent, tallies,
            certificates, list(dict.fromkeys(problems)),
        )  # fmt: skip


def _changed_since(catalogue: Catalogue) -> list[Problem]:
    """Recordings that were there at the last harvest, and that no file holds now."""
    problems = []
    sql = "SELECT recording_id, copies FROM copies SEMI JOIN (FROM entries WHERE NOT gone) USING (recording_id)"
    for recording, copies in catalogue.stream(sql + " ORDER BY position"):
        try:
            if not any(Copy(*copy).stored for copy in copies):
                intact(recording, [Copy(*copy) for copy in copies])
        except AudioError as error:
            problems.append(Problem(error.item, error.reason, error.detail))
    return problems
