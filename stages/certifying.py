"""`certify`: audit the model's labels blind and at random, and find the confidence above which a precision holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import writing
from ..corpus.errors import VoxmineError, unknown
from ..corpus.store import Location
from ..corpus.votes import append_votes
from ..learning.audit import Audit, audit
from ..learning.consensus import MODEL, Labels
from .certificates import Certificate, save_certificate
from .evidence import AUDIT, Evidence
from .guessing import load_model
from .oracle import Oracle
from .tallies import stored_model

BUDGET = 200
_QUEUE_AT_LEAST = 10


@dataclass(frozen=True)
class Certified:
    """`needed` estimates the further answers that the next threshold takes; None where the audit speaks against it."""

    name: str
    certificate: Certificate | None
    labels: int
    audits: int
    needed: int | None
    queued: int

    def __str__(self) -> str:
        lines = [f"{self.name}: {self.certificate or 'Nothing is certified yet.'}"]
        lines.append(f"{self.audits:,} audit answers so far, for {self.labels:,} model labels.")
        goal = "the next, looser threshold" if self.certificate else "the strictest threshold"
        if self.needed is None:
            lines.append(f"More audits would not pass {goal}: grow with more answers first, or ask for less precision.")
        elif self.needed:
            lines.append(f"About {self.needed:,} more answers should pass {goal}.")
        if self.queued:
            lines.append(f"{self.queued:,} questions wait in `voxmine labels questions`; then run certify again.")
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
        known = {a.name.casefold(): a for a in opened.settings.attributes}
        if not (chosen := known.get(attribute.partition(":")[0].casefold())):
            raise unknown("attribute", attribute, [a.name for a in known.values()] or ["none yet; run `voxmine grow`"])
        if not (model := stored_model(opened, chosen)):
            raise VoxmineError(f"{chosen.name} has no model, so it has no labels to certify. Run `voxmine grow` first.")
        answerer = Oracle(catalogue, oracle, [chosen]) if oracle else None
        evidence, reason = (
            Evidence(catalogue, chosen, answerer.words(chosen) if answerer else ()),
            f"{AUDIT} {schemas.digest(model)}",
        )
        frozen, now = evidence.grown(without=reason).labels, evidence.labels()
        clips = np.flatnonzero(frozen.origins == MODEL)
        if not len(clips):
            raise VoxmineError(f"No label of {chosen.name} is the model's, so there is nothing to certify.")
        if answerer:
            answerer.prepare(evidence.vocabulary)
        target, owners = load_model(opened.store, model).alone.target, evidence.owners
        answers = {int(owners[clip]): now.values[clip] for clip in clips[(now.trusted | now.tied)[clips]]}

        def check(index: int) -> bool | None:
            """What nobody can confirm counts as wrong, or a partial oracle would certify clips it knows nothing of."""
            clip, owner = clips[index], int(owners[clips[index]])
            if owner not in answers:
                if not answerer or len(answers) >= budget:
                    return None
                asked = np.flatnonzero(owners == owner) if chosen.level == "speaker" else [clip]
                if not (vote := answerer.answer(chosen, asked, reason)):
                    return False
                append_votes(opened.store, [vote])
                answers[owner] = vote.value
            return answers[owner] is not None and bool(target.agree([frozen.values[clip]], [answers[owner]])[0])

        # The order comes from the model's own random name, so nobody can choose a lucky one.
        result = audit(
            frozen.confidence[clips], precision, check, np.random.default_rng(int(schemas.digest(model), 16))
        )
        ids = catalogue.query("SELECT clip_id FROM clips ORDER BY number")["clip_id"].combine_chunks()
        certificate = None
        if result.threshold is not None:
            certificate = _certificate(
                catalogue, model, precision, frozen, clips, result, by_class=chosen.kind == "class"
            )
            save_certificate(opened, chosen, certificate, ids.take(clips[frozen.confidence[clips] >= result.threshold]))
        count = 0 if answerer or not result.needed else min(max(result.needed, _QUEUE_AT_LEAST), budget - len(answers))
        waiting = pd.Series(clips[result.queue], owners[clips[result.queue]])
        waiting = waiting[~waiting.index.duplicated() & ~waiting.index.isin(answers)].to_numpy()[: max(count, 0)]
        rows = [
            {"attribute": chosen.key, "clip_id": ids[clip].as_py(), "priority": 1e9 - n, "reason": reason}
            for n, clip in enumerate(waiting)
        ]
        table = f"questions/audit/{chosen.key}"
        opened.replace_table(table, opened.store.write_shard(table, schemas.QUESTIONS, rows))
    return Certified(chosen.name, certificate, len(clips), len(answers), result.needed, len(rows))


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
