"""`certify`: audit the model's labels blind and at random, and find the confidence above which a precision holds."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..corpus.attributes import column_key
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, unknown
from ..corpus.store import Location
from ..corpus.votes import append_votes
from ..learning.audit import Audit, audit
from ..learning.consensus import Labels
from .certificates import Certificate, audit_reason, certificate_of, save_certificate
from .evidence import Evidence
from .guessing import load_model
from .oracle import Oracle
from .tallies import GROW_FIRST, stored_model

BUDGET = 200
_QUEUE = "questions/audit"
_QUEUE_AT_LEAST = 10


@dataclass(frozen=True)
class Certified:
    """`needed` estimates the further answers that the next threshold takes; None where the audit speaks against it.

    `earlier` is a certificate for another precision that still holds. `unconfirmed` draws could not be answered.
    """

    name: str
    certificate: Certificate | None
    earlier: Certificate | None
    labels: int
    audits: int
    unconfirmed: int
    needed: int | None
    queued: int

    def __str__(self) -> str:
        nothing = "Nothing is certified " + ("yet." if self.needed else "at this precision.")
        lines = [f"{self.name}: {self.certificate or nothing}"]
        lines += [f"The earlier certificate still holds. {self.earlier}"] * bool(self.earlier)
        lines.append(f"{self.audits:,} audit answers so far, for {self.labels:,} model labels.")
        goal = "the next, looser threshold" if self.certificate else "the strictest threshold"
        if self.unconfirmed:
            lines.append(f"{self.unconfirmed:,} drawn clips got no clear answer and count as wrong. Answer them.")
        elif self.needed is None:
            lines.append(f"More audits would not pass {goal}: grow with more answers first, or ask for less precision.")
        if self.needed:
            lines.append(f"About {self.needed:,} more answers should pass {goal}.")
        if self.queued:
            lines.append(f"{self.queued:,} questions wait in `voxmine annotate`, which takes the audit from here.")
        return "\n".join(lines)


def certify(
    corpus: Location, *, attribute: str, precision: float, oracle: Location | None = None, budget: int = BUDGET
) -> Certified:
    """Certify as many labels as `budget` audit answers allow; it is this model's total, so a rerun goes on from there.

    Without an `oracle`, the audit's next questions are queued for people.
    """
    if not 0 < precision < 1 or budget < 0:
        raise VoxmineError(
            f"The precision is {precision:g} and the budget {budget}. Give a share such as 0.9, and 0 or more."
        )
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        known = {a.key: a for a in opened.settings.attributes}
        if not (chosen := known.get(column_key(attribute.partition(":")[0]))):
            raise unknown("attribute", attribute, [a.name for a in known.values()] or ["none yet; run `voxmine grow`"])
        if not (model := stored_model(opened, chosen)):
            raise VoxmineError(f"{chosen.name} has no model, so it has no labels to certify. {GROW_FIRST}")
        answerer = Oracle(catalogue, oracle, [chosen]) if oracle else None
        evidence = Evidence(catalogue, chosen, answerer.words(chosen) if answerer else ())
        auditor = _Auditor(evidence, model, answerer, budget)
        result = audit(auditor.confidence, auditor.order, precision, auditor.check)
        certificate = None if result.threshold is None else auditor.certify(precision, result)
        earlier = None if certificate else certificate_of(evidence)[0]
        queued = auditor.queue(result, precision) if result.needed and not answerer else 0
    counts = len(auditor.clips), auditor.spent, auditor.unconfirmed
    return Certified(chosen.name, certificate, earlier, *counts, result.needed, queued)


def resume_audit(corpus: Location, reason: str) -> Certified | None:
    """With the options that queued its last questions, which have that `reason`."""
    opened = Corpus(corpus)
    headers = map(opened.store.read_header, reversed(opened.log.shards(_QUEUE)))
    return next((certify(corpus, **header[reason]) for header in headers if reason in header), None)


class _Auditor:
    """The model's labels as it made them, whatever has been answered since, so that an audit is never drawn anew."""

    def __init__(self, evidence: Evidence, model: str, oracle: Oracle | None, budget: int) -> None:
        self.evidence, self.model, self.oracle, self.budget = evidence, model, oracle, budget
        self.catalogue, self.attribute, self.reason = evidence.catalogue, evidence.attribute, audit_reason(model)
        self.frozen = evidence.grown(Labels.empty(self.catalogue.count)).labels
        self.clips = np.flatnonzero(self.frozen.weak)
        if not len(self.clips):
            raise VoxmineError(f"No label of {self.attribute.name} is the model's, so there is nothing to certify.")
        if oracle:
            oracle.prepare(evidence.vocabulary)
        # The order comes from the model's own random name, so nobody can choose a lucky one.
        sql = "SELECT clip_id, md5_number_lower(clip_id || ?) AS key FROM clips ORDER BY number"
        drawn = self.catalogue.query(sql, model).take(self.clips)
        self.ids, self.order = drawn["clip_id"].combine_chunks(), np.argsort(drawn["key"].to_numpy())
        self.confidence, self.owners = self.frozen.confidence[self.clips], evidence.owners[self.clips]
        self.target = load_model(self.catalogue.corpus.store, model).target
        now = evidence.labels()
        settled = (now.trusted | now.tied | evidence.skipped)[self.clips]
        self.answers = dict(zip(self.owners[settled].tolist(), now.values[self.clips][settled], strict=True))
        self.spent = len(np.unique(evidence.owners[evidence.votes.number[evidence.votes.reason == self.reason]]))
        self.unconfirmed = 0

    def check(self, index: int) -> bool | None:
        """What nobody can confirm counts as wrong, or a partial oracle would certify clips it knows nothing of."""
        owner = int(self.owners[index])
        if owner not in self.answers:
            if not self.oracle or self.spent >= self.budget:
                return None
            vote = self.oracle.answer(self.attribute, self.clips[self.owners == owner], self.reason)
            append_votes(self.catalogue.corpus.store, [vote] if vote else [])
            self.answers[owner], self.spent = vote.value if vote else None, self.spent + bool(vote)
        if self.answers[owner] is None:
            self.unconfirmed += 1
            return False
        return bool(self.target.agree([self.frozen.values[self.clips[index]]], [self.answers[owner]])[0])

    def certify(self, precision: float, result: Audit) -> Certificate:
        by_class = self.attribute.kind == "class"
        certificate = _certificate(
            self.catalogue, self.model, precision, self.frozen, self.clips, result, by_class=by_class
        )
        covered = np.flatnonzero(self.confidence >= certificate.threshold).tolist()
        answers = [self.answers[self.owners[index]] if index in result.checked else None for index in covered]
        save_certificate(self.catalogue.corpus, self.attribute, certificate, [self.ids.take(covered), answers])
        return certificate

    def queue(self, result: Audit, precision: float) -> int:
        """Earlier questions stay in the table, which is how their answers are known for audits whenever they come."""
        waiting = pd.Series(result.queue, self.owners[result.queue])
        waiting = waiting[~waiting.index.duplicated() & ~waiting.index.isin(self.answers)].to_numpy()
        count = max(min(max(result.needed or 0, _QUEUE_AT_LEAST), self.budget - self.spent), 0)
        rows = [
            {
                "attribute": self.attribute.key,
                "clip_id": self.ids[index].as_py(),
                "priority": 1e9 - n,
                "reason": self.reason,
            }
            for n, index in enumerate(waiting[:count])
        ]
        corpus = self.catalogue.corpus
        options = {"attribute": self.attribute.key, "precision": precision, "budget": self.budget}
        schema = schemas.QUESTIONS.with_metadata({"header": json.dumps({self.reason: options})})
        corpus.log.commit(corpus.store.write_shard(_QUEUE, schema, rows))
        return len(rows)


def _certificate(
    catalogue: Catalogue,
    model: str,
    precision: float,
    frozen: Labels,
    clips: np.ndarray,
    result: Audit,
    *,
    by_class: bool,
) -> Certificate:
    assert result.threshold is not None
    sources = catalogue.query("SELECT origin FROM clips ORDER BY number")["origin"].to_numpy()
    rows = pd.DataFrame(
        {"class": frozen.values[clips], "source": sources[clips], "right": pd.Series(result.checked, dtype=float)},
        range(len(clips)),
    )
    rows = rows[frozen.confidence[clips] >= result.threshold]

    def counts(right: pd.Series) -> tuple[int, int, int]:
        return len(right), int(right.count()), int(right.sum())

    classes, of_sources = (
        {str(name): counts(right) for name, right in rows.groupby(key).right} for key in ("class", "source")
    )
    return Certificate(model, precision, result.threshold, *counts(rows.right), classes if by_class else {}, of_sources)
