"""A table of true values that stands in for people. It gives class names, and otherwise only what is asked."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute, Vocabulary
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError, listed
from ..corpus.recordings import real_path
from ..corpus.store import Location
from ..corpus.tables import is_table, read_table
from ..corpus.votes import Vote
from ..learning.consensus import resolve
from .evidence import ON_CLIPS
from .importing import match_rows, values_of

VOTER = "oracle"
_TOLD = f"""
WITH claims AS (SELECT *, '' AS voter, '' AS kind, 0 AS time FROM told WHERE value IS NOT NULL)
SELECT number, value FROM ({ON_CLIPS})
"""


class Oracle:
    def __init__(self, catalogue: Catalogue, location: Location, attributes: Sequence[Attribute]) -> None:
        self._catalogue, self._table = catalogue, read_table(location)
        lacking = [attribute.name for attribute in attributes if attribute.key not in self._table.columns]
        if len(lacking) == len(attributes):
            raise VoxmineError(
                f"The oracle {location} has no column {listed(lacking)}; it has "
                f"{listed(self._table.headers.values())}. Name its columns after the attributes."
            )
        self._refuse_if_source([attribute for attribute in attributes if attribute.name not in lacking])
        self._values: dict[str, np.ndarray] = {}

    @functools.cached_property
    def _subjects(self) -> pa.Table:
        return match_rows(self._catalogue, self._table)[0]

    def _refuse_if_source(self, attributes: Sequence[Attribute]) -> None:
        mine = self._table.path.read_bytes()
        voters = self._catalogue.rows("SELECT DISTINCT voter FROM votes WHERE kind = 'imported'")
        for name in [*(source.location for source in self._catalogue.corpus.settings.sources), *(v for (v,) in voters)]:
            path = real_path(name)
            if is_table(path) and path.is_file() and path.stat().st_size == len(mine) and path.read_bytes() == mine:
                raise VoxmineError(
                    f"The oracle {self._table.path} is also a source of the labels of "
                    f"{listed(a.name for a in attributes)}, so all its answers are known already. Leave out "
                    "--oracle, or start a corpus from a table without those columns."
                )

    def words(self, attribute: Attribute) -> Iterable[str]:
        """For the names of the classes."""
        return self._table.columns.get(attribute.key, ())

    def prepare(self, vocabulary: Vocabulary) -> None:
        """Check an attribute's column, and line it up with the clips."""
        attribute, count = vocabulary.attribute, self._catalogue.count
        spelt = (
            values_of(self._table, vocabulary) if attribute.key in self._table.columns else [None] * len(self._table)
        )
        values = pa.array(spelt, schemas.TEXT).take(self._subjects["index"])
        self._catalogue.offer("told", self._subjects.append_column("value", values))
        found = self._catalogue.query(_TOLD)
        columns = found["number"].to_numpy(), found["value"].to_numpy(), np.zeros(len(found), bool)
        self._values[attribute.key] = resolve(*columns, np.arange(count)).values

    def answer(self, attribute: Attribute, clips: Iterable[int], reason: str) -> Vote | None:
        """About the first of `clips` that the table knows: one clip, or those of one speaker."""
        for clip in clips:
            if (value := self._values[attribute.key][clip]) is not None:
                about = self._catalogue.rows('SELECT recording_id, start, "end" FROM clips WHERE number = ?', int(clip))
                return Vote(attribute.key, value, "answer", VOTER, reason, *about[0])
        return None
