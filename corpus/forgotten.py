"""What has been removed for good. Only hashes are kept, so the list itself says nothing about anyone."""

import hashlib
from typing import Literal

from . import schemas
from .corpus import Corpus

TABLE = "forgotten"
Kind = Literal["recording", "shared", "speaker", "item", "source"]


def mark(kind: Kind, name: str) -> str:
    """In SQL, `sha256(kind || ':' || name)`."""
    return hashlib.sha256(f"{kind}:{name}".encode(errors="replace")).hexdigest()


class Forgotten:
    def __init__(self, corpus: Corpus | None) -> None:
        self._marks = set(corpus.read(TABLE, schemas.FORGOTTEN)["mark"].to_pylist() if corpus else ())

    def has(self, kind: Kind, name: str | None) -> bool:
        return bool(self._marks and name and mark(kind, name) in self._marks)
