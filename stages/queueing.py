"""`labels questions`: the queue of `grow` and `certify`, as a table for people to fill in."""

import csv
import io
from pathlib import Path

from ..corpus import schemas
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from .agenda import Clip
from .certificates import current_audit
from .evidence import Evidence, attributes_in_use
from .importing import BLANK
from .label_studio import write_tasks

_OPEN = """
SELECT clip_id, any_value(recording_id), any_value(c.start), any_value(c."end"), any_value(copies),
       list(DISTINCT attribute)
FROM questions q JOIN clips c USING (clip_id) JOIN copies USING (recording_id)
WHERE (reason NOT LIKE 'audit%' OR list_contains(?, reason))
AND NOT EXISTS (SELECT 1 FROM latest v WHERE kind IN ('answer', 'flag')
                AND (v.attribute, v.recording_id, v.start, v."end") = (q.attribute, c.recording_id, c.start, c."end"))
GROUP BY clip_id ORDER BY max(priority) DESC, clip_id
"""


@rereading
def questions(corpus: Location, *, label_studio: Location | None = None) -> str:
    """CSV with a `?` in each cell that wants an answer. It shows no guess, and not which questions are audits.

    With `label_studio`, they are written to that folder as tasks, and a message about it is returned.
    """
    with Catalogue(Corpus(corpus)) as catalogue:
        catalogue.offer_table("questions", "questions", schemas.QUESTIONS)
        attributes = attributes_in_use(catalogue)
        current = [current_audit(catalogue.corpus, attribute) for attribute in attributes]
        rows = catalogue.rows(_OPEN, ["", *current])
        wanted = [a for a in attributes if label_studio and any(a.key in row[-1] for row in rows)]
        classes = {attribute: Evidence(catalogue, attribute).vocabulary.classes for attribute in wanted}
    if not rows:
        raise VoxmineError(
            "No question is waiting: all are answered, the budget is spent, or answers no longer help. "
            "`voxmine grow` queues the next, up to its --budget; a recorded oracle is dropped by --oracle ''."
        )
    clips = {Clip.of(row): asked for *row, asked in rows}
    if label_studio:
        names = {clip: [a.name for a in attributes if a.key in asked] for clip, asked in clips.items()}
        count = write_tasks(Path(label_studio).absolute(), names, classes, catalogue.corpus.settings.extract.channel)
        return f"{count:,} tasks in {label_studio}"
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["clip_id", "file", "start", "end", *(attribute.name for attribute in attributes)])
    for clip, asked in clips.items():
        place = clip.id, clip.copies[0].path, clip.start / RATE, clip.end / RATE
        writer.writerow([*place, *(BLANK if attribute.key in asked else "" for attribute in attributes)])
    return text.getvalue()
