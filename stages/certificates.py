"""What `certify` established, and which clips that covers."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.corpus import Corpus
from .evidence import AUDIT, Evidence
from .tallies import stored_model

_COVERED = pa.schema([("clip_id", schemas.TEXT), ("answer", schemas.TEXT)])  # the answer, where it was audited


@dataclass(frozen=True)
class Certificate:
    """For each class and source: the labels covered, how many of those were audited, and how many were right."""

    model: str
    precision: float
    threshold: float
    covered: int
    audited: int
    right: int
    by_class: dict[str, tuple[int, int, int]]
    by_source: dict[str, tuple[int, int, int]]

    def __str__(self) -> str:
        return (
            f"With 95 % confidence, at least {100 * self.precision:g} % of the {self.covered:,} model labels with a "
            f"confidence of {self.threshold:.3f} or more are right. A blind random audit checked {self.audited:,} of "
            f"them and agreed with {self.right:,}; those now carry the auditor's answer."
        )


def audit_reason(model: str) -> str:
    return AUDIT + schemas.digest(model)


def current_audit(corpus: Corpus, attribute: Attribute) -> str:
    """The reason that an audit of the stored model has."""
    return audit_reason(stored_model(corpus, attribute) or "")


def save_certificate(corpus: Corpus, attribute: Attribute, certificate: Certificate, covered: list[Any]) -> None:
    """`covered` holds two columns: the clips' ids, and the answers that the audit relied on."""
    table, schema = f"certificates/{attribute.key}", _COVERED.with_metadata({"header": json.dumps(asdict(certificate))})
    corpus.replace_table(table, corpus.store.write_shard(table, schema, pa.table(covered, schema=schema)))


def certificate_of(evidence: Evidence) -> tuple[Certificate | None, np.ndarray]:
    """The certificate in force, and whether it covers each clip. A change of model, clips or audit answers voids it."""
    catalogue, table = evidence.catalogue, f"certificates/{evidence.attribute.key}"
    covered = np.zeros(catalogue.count, bool)
    for shard in catalogue.corpus.log.shards(table):
        certificate = Certificate(**catalogue.corpus.store.read_header(shard))
        catalogue.offer_table("covered", table, _COVERED)
        rows = catalogue.query("SELECT number, answer FROM clips JOIN covered USING (clip_id)").to_pandas()
        audited = rows.dropna()
        answers = pd.Series(evidence.labels().values[audited.number], dtype=str).str.casefold()
        same = len(rows) == certificate.covered and answers.tolist() == audited.answer.str.casefold().tolist()
        if same and certificate.model == stored_model(catalogue.corpus, evidence.attribute):
            covered[rows.number] = True
            return certificate, covered
    return None, covered
