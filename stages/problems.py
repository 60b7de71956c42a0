"""Items that failed or were skipped: finding them in the tables, and naming them."""

import collections
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..corpus.errors import AudioError
from ..corpus.recordings import copies_in, intact

if TYPE_CHECKING:  # `features` names its problems here too, and must start without DuckDB and Arrow
    from ..corpus.catalogue import Catalogue

log = logging.getLogger(__name__)

SET_ASIDE = "it is set aside until --retry"
_NAMED = 10  # of each reason

_ITEM = "coalesce(table_name || ', row ' || row || ': ' || name, CASE WHEN path LIKE 'audio/%' THEN name ELSE path END)"
_ITEMS = """
SELECT name, reason, detail FROM (
    SELECT * EXCLUDE (metadata, cues) FROM items JOIN sources USING (source)
    QUALIFY row_number() OVER (PARTITION BY source, key ORDER BY checked DESC) = 1
) WHERE reason <> 'opened' ORDER BY rank, row
"""
_HARVEST = f"""
SELECT {_ITEM}, CASE WHEN f.path IS NULL THEN 'missing' WHEN gone THEN 'gone' ELSE reason END,
       CASE WHEN f.path IS NULL THEN 'there is no file ' || path WHEN gone THEN 'its clips are kept, without audio'
            ELSE detail END
FROM listings JOIN sources USING (source) LEFT JOIN files f USING (path)
WHERE CASE WHEN gone THEN f.path IS NULL OR f.recording_id NOT IN (SELECT recording_id FROM entries WHERE NOT gone)
           ELSE reason IS NOT NULL END
ORDER BY rank, row
"""
_DISAGREEMENTS = """
WITH shared AS (SELECT * FROM entries WHERE current QUALIFY count(*) OVER (PARTITION BY part_id) > 1),
     said AS (SELECT part_id, name, 'speaker' AS key, speaker_key AS value FROM shared JOIN speakers USING (alias)
              UNION ALL SELECT part_id, name, 'licence', licence FROM shared
              UNION ALL SELECT part_id, name, key, lower(metadata[key])
                        FROM (SELECT *, unnest(map_keys(metadata)) AS key FROM shared) WHERE key NOT IN untrusted)
SELECT string_agg(DISTINCT name, ' and ' ORDER BY name), 'disagreement',
       concat('one recording has the ', key, ' ', string_agg(DISTINCT value, ' and ' ORDER BY value), '; left out')
FROM said GROUP BY part_id, key HAVING min(value) <> max(value) ORDER BY ALL
"""
_EXTRACT = f"""
SELECT {_ITEM}, coalesce(reason, 'damaged'),
       coalesce(detail, 'parts of it could not be decoded; the rest was measured')
FROM parts JOIN entries USING (part_id) JOIN sources USING (source)
WHERE current AND (reason IS NOT NULL OR damaged > 0) ORDER BY entries.rank, row
"""


class Problem(NamedTuple):
    item: str
    reason: str
    detail: str

    @classmethod
    def of(cls, error: AudioError) -> "Problem":
        return cls(error.item, error.reason, error.detail)

    def __str__(self) -> str:
        return f"{self.item}: {self.reason} ({self.detail})"


def harvest_problems(catalogue: "Catalogue") -> list[Problem]:
    return [Problem(*row) for sql in (_ITEMS, _HARVEST, _DISAGREEMENTS) for row in catalogue.rows(sql)]


def extract_problems(catalogue: "Catalogue") -> list[Problem]:
    """What the audio itself rules out, and then what is set aside or will be tried again."""
    aside = "SELECT item, reason, detail FROM aside SEMI JOIN copies USING (recording_id)"
    again = catalogue.rows(f"SELECT item, reason, detail FROM problems UNION ALL {aside} ORDER BY 1")
    return [Problem(*row) for row in catalogue.rows(_EXTRACT) + again]


def changed_since(catalogue: "Catalogue") -> list[Problem]:
    """Recordings that were there at the last harvest, and that no file holds now."""
    problems = []
    sql = "SELECT recording_id, copies FROM copies SEMI JOIN (FROM entries WHERE NOT gone) USING (recording_id)"
    for recording, copies in catalogue.stream(sql + " ORDER BY position"):
        try:
            if not any(copy.stored for copy in copies_in(copies)):
                intact(recording, copies_in(copies))
        except AudioError as error:
            problems.append(Problem.of(error))
    return problems


def name_problems(problems: Iterable[Problem], rest: str = "`voxmine status --problems` lists them") -> None:
    counts: collections.Counter[str] = collections.Counter()
    for problem in problems:
        counts[problem.reason] += 1
        if counts[problem.reason] <= _NAMED:
            log.warning("%s", problem)
    for reason, count in counts.items():
        if count > _NAMED:
            log.warning("%s: %s more; %s", reason, f"{count - _NAMED:,}", rest)
