"""One attribute through all passes of `grow`: its votes, trusted and weak, and whether its model is up to date."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.settings import Grow
from ..corpus.text import read_bytes
from ..learning.ballots import Ballots
from ..learning.blending import Blended
from .evidence import AUDIT, Evidence
from .oracle import Oracle
from .pooling import Layout
from .sets import features_table
from .tallies import RuleTally, model_facts
from .weak import weak_votes


class Course:
    """`basis` hashes all that a model is made from, except audits: so a rerun keeps the model and its certificate."""

    def __init__(
        self,
        catalogue: Catalogue,
        attribute: Attribute,
        layout: Layout,
        settings: Grow,
        oracle: Oracle | None,
        fed: Sequence[int] = (),
    ) -> None:
        self._fed = list(fed)  # the state of a decoder's input
        self.catalogue, self.attribute, self.layout, self.settings = catalogue, attribute, layout, settings
        self._words = oracle.words(attribute) if oracle else ()
        evidence = Evidence(catalogue, attribute, self._words)
        self.weak = weak_votes(evidence, closed=any(self._words))
        self._take(evidence)

    def reread(self) -> None:
        """Take in the catalogue's new answers."""
        self._take(Evidence(self.catalogue, self.attribute, self._words))

    def _take(self, evidence: Evidence) -> None:
        if self.weak and self.attribute.kind != "number":
            evidence.vocabulary = evidence.vocabulary.extended(self.weak.ballots.names)
        self.evidence, self.basis = evidence, self._basis(evidence)

    def _basis(self, evidence: Evidence) -> str:
        catalogue, votes = self.catalogue, evidence.votes[~evidence.votes.reason.str.startswith(AUDIT)]
        catalogue.offer("cast", votes[["number", "value", "answer"]].astype({"value": str}))
        catalogue.offer("hinted", evidence.partial[["number", "value"]].astype({"value": str}))
        sums = [
            catalogue.rows(f"SELECT sum(md5_number_lower(concat_ws(' ', {columns}))) FROM {table}")
            for table, columns in (
                ("clips", "number, clip_id, speaker_key, voice"),
                ('"cast"', "number, value, answer"),
                ("hinted", "number, value"),
            )
        ]
        tables = [features_table(catalogue.corpus, name) for name in self.layout.sets]
        settings, weak = (self.settings.seed, self.settings.self_training), [self.weak.key] if self.weak else []
        model = self.settings.model, self.settings.smooth, self._fed
        return schemas.digest(sums, tables, len(self.layout.order), *model, *settings, *weak)

    @property
    def asking(self) -> str:
        """A hash of what decides which questions are asked, and how many."""
        oracle = self.settings.oracle and hashlib.sha256(read_bytes(self.settings.oracle)).hexdigest()
        return schemas.digest(msgspec.to_builtins(self.settings), oracle, int(self.evidence.skipped.sum()))

    @property
    def facts(self) -> dict[str, Any]:
        """Those of the stored model."""
        return model_facts(self.catalogue.corpus, self.attribute) or {}

    @property
    def settled(self) -> bool:
        facts = self.facts
        return (facts.get("basis"), facts.get("asking")) == (self.basis, self.asking)

    @property
    def ballots(self) -> Ballots | None:
        """The weak votes, spelt as the trusted ones now are."""
        if not self.weak:
            return None
        names = (self.evidence.vocabulary.value(name, "A rule") or name for name in self.weak.ballots.names)
        return replace(self.weak.ballots, names=tuple(names))

    def rules(self, fit: object) -> list[dict[str, Any]]:
        """How each rule that votes stands in a fit, for the model's facts."""
        if not self.weak or not isinstance(fit, Blended):
            return []
        accuracies, heeded = fit.accuracies.reshape(-1, 2), fit.model.heeded.reshape(-1, 2)
        rows = np.bincount(self.weak.ballots.voter, minlength=accuracies.size).reshape(-1, 2) * ~np.isnan(accuracies)
        tallies = []
        for (name, votes), right, weights, kept in zip(self.weak.rules, accuracies, rows, heeded, strict=True):
            accuracy = round(float(np.nan_to_num(right) @ weights / weights.sum()), 3) if weights.any() else None
            tallies.append(RuleTally(name, votes, accuracy, accuracy is None or bool(kept[weights > 0].any())))
        return [asdict(tally) for tally in tallies if tally.votes]
