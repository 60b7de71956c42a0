"""What `certify` established, and which clips that covers."""

import json
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from .tallies import stored_model

_COVERED = pa.schema([("clip_id", schemas.TEXT)])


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


def save_certificate(corpus: Corpus, attribute: Attribute, certificate: Certificate, clip_ids: pa.Array) -> None:
    table, schema = f"certificates/{attribute.key}", _COVERED.with_metadata({"header": json.dumps(asdict(certificate))})
    corpus.replace_table(table, corpus.store.write_shard(table, schema, pa.table([clip_ids], schema=schema)))


def certificate_of(corpus: Corpus, attribute: Attribute) -> Certificate | None:
    """None if there is none, or if the model has changed since."""
    for shard in corpus.log.shards(f"certificates/{attribute.key}"):
        certificate = Certificate(**corpus.store.read_header(shard))
        if certificate.model == stored_model(corpus, attribute):
            return certificate
    return None


def covered_clips(catalogue: Catalogue, attribute: Attribute) -> np.ndarray:
    covered = np.zeros(catalogue.count, bool)
    if certificate_of(catalogue.corpus, attribute):
        catalogue.offer_table("covered", f"certificates/{attribute.key}", _COVERED)
        covered[catalogue.query("SELECT number FROM clips JOIN covered USING (clip_id)")["number"].to_numpy()] = True
    return covered
