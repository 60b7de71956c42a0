"""One attribute through all passes of `grow`: its votes, trusted and weak, and whether its model is up to date."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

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
from .tallies import RuleTally, is_usable, model_facts
from .weak import weak_votes

OF_A_MODEL = ("models", "guesses", "heldout", "certificates", "met")  # tables
_GROWTH = 0.1  # the share of new clips that a model labels before it is made again


def _sum(catalogue: Catalogue, rows: str) -> int | None:
    """A hash of rows, whatever their order."""
    return catalogue.rows(f"SELECT sum(md5_number_lower(concat_ws(' ', *COLUMNS(*)))) FROM {rows}")[0][0]


class Course:
    """A model's basis hashes all that it is made from, except audits: so a rerun keeps it and its certificate.

    Of the clips, only those count that it has `met`. It labels later ones as it is, until they are many.
    """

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
        self.evidence, self._taught = evidence, self._lessons(evidence)

    def _lessons(self, evidence: Evidence) -> str:
        catalogue, votes = self.catalogue, evidence.votes[~evidence.votes.reason.str.startswith(AUDIT)]
        catalogue.offer("cast", votes[["number", "value", "answer"]].astype({"value": str}))
        catalogue.offer("hinted", evidence.partial[["number", "value"]].astype({"value": str}))
        # A speaker's label is one lesson, however many clips they come to have.
        owner = "coalesce(speaker_key, clip_id)" if self.attribute.level == "speaker" else "clip_id"
        sums = [
            _sum(catalogue, f"(SELECT DISTINCT {owner} AS owner, {columns} FROM {table} JOIN clips USING (number))")
            for table, columns in (('"cast"', "value, answer"), ("hinted", "value"))
        ]
        tables, settings = [features_table(catalogue.corpus, name) for name in self.layout.sets], self.settings
        augment = [settings.augment_noise] * settings.augment
        model = settings.model, settings.smooth, self._fed, settings.seed, settings.self_training, augment
        return schemas.digest(sums, tables, *model, self.weak and self.weak.key)

    def _basis(self, clips: str) -> str:
        self.catalogue.offer("laid", pa.table({"number": self.layout.order}))
        sql = f"(SELECT clip_id, speaker_key, voice FROM {clips} SEMI JOIN laid USING (number))"
        return schemas.digest(self._taught, _sum(self.catalogue, sql))

    @property
    def basis_now(self) -> str:
        return self._basis("clips")

    def write_met(self) -> list[str]:
        ids = pa.table({"clip_id": self.catalogue.ids.take(self.layout.order)})
        return self.catalogue.corpus.store.write_shard(f"met/{self.attribute.key}", schemas.MET, ids)

    @property
    def later(self) -> np.ndarray:
        """For each clip, whether it has come since the model was made, and can be labelled."""
        self.catalogue.offer_table("met", f"met/{self.attribute.key}", schemas.MET)
        unmet = self.catalogue.query("SELECT clip_id NOT IN (FROM met) FROM clips ORDER BY number")[0].to_numpy()
        return np.asarray(unmet & (self.layout.chunk >= 0))

    @property
    def outdated(self) -> bool:
        later = int(self.later.sum())
        grown = later > _GROWTH * (len(self.layout.order) - later)
        return grown or self.facts.get("basis") != self._basis("clips SEMI JOIN met USING (clip_id)")

    @property
    def held(self) -> bool:
        """The user wants the models kept as they are, and this one, if there is one, still has its features."""
        facts, corpus = self.facts, self.catalogue.corpus
        if not (self.settings.hold and self.attribute.guess and corpus.log.shards("models")):
            return False
        return not facts or (is_usable(corpus, facts) and {*facts["sets"]} <= {*self.layout.sets})

    @property
    def asking(self) -> str:
        """A hash of what decides which questions are asked, and how many."""
        oracle = self.settings.oracle and hashlib.sha256(read_bytes(self.settings.oracle)).hexdigest()
        return schemas.digest(
            msgspec.structs.asdict(self.settings) | {"hold": None}, oracle, int(self.evidence.skipped.sum())
        )

    @property
    def facts(self) -> dict[str, Any]:
        """Those of the stored model."""
        return model_facts(self.catalogue.corpus, self.attribute) or {}

    @property
    def settled(self) -> bool:
        return self.facts.get("asking") == self.asking and not self.outdated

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
