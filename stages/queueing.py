"""`labels questions`: the queue of `grow` and `certify`, as a table for people to fill in."""

import csv
import io

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from .certificates import audit_reason
from .evidence import attributes_in_use
from .tallies import stored_model

BLANK = "?"
_OPEN = """
SELECT clip_id, any_value(copies[1][1]), any_value(c.start) / 16000, any_value(c."end") / 16000,
       list(DISTINCT attribute)
FROM questions q JOIN clips c USING (clip_id) JOIN copies USING (recording_id)
WHERE (reason NOT LIKE 'audit%' OR list_contains(?, reason))
AND NOT EXISTS (SELECT 1 FROM votes v WHERE (v.attribute, v.recording_id, v.start, v."end", v.kind)
                                              = (q.attribute, c.recording_id, c.start, c."end", 'answer'))
GROUP BY clip_id ORDER BY max(priority) DESC, clip_id
"""


@rereading
def questions(corpus: Location) -> str:
    """CSV with a `?` in each cell that wants an answer. It shows no guess, and not which questions are audits."""
    with Catalogue(Corpus(corpus)) as catalogue:
        catalogue.offer_table("questions", "questions", schemas.QUESTIONS)
        attributes = attributes_in_use(catalogue)
        current = [audit_reason(stored_model(catalogue.corpus, attribute) or "") for attribute in attributes]
        rows = catalogue.rows(_OPEN, ["", *current])
    if not rows:
        raise VoxmineError(
            "No question is waiting: all are answered, the budget is spent, or answers no longer help. "
            "`voxmine grow` queues the next, up to its --budget; a recorded oracle is dropped by --oracle ''."
        )
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["clip_id", "file", "start", "end", *(attribute.name for attribute in attributes)])
    writer.writerows([*place, *(BLANK if a.key in asked else "" for a in attributes)] for *place, asked in rows)
    return text.getvalue()
