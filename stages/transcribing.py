"""`transcribe`: Whisper writes down the clips that have no text."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, unknown
from ..corpus.store import Location, Store
from ..corpus.texts import make_texts, transcript_shards, transcripts_table
from ..features.pretrained import DEFAULT_MODEL, WHISPER, configuration, find_model
from ..harvest.languages import is_among, known_language
from .compacting import compact
from .engine import Engine
from .lodging import store_model, stored_folder
from .measuring import Outcome, committed
from .problems import Problem, name_problems
from .sets import codebook_table
from .visiting import Visit, plan_visits, run_visits, spans_of

if TYPE_CHECKING:
    from ..features.transcriber import Transcriber

_COST_A_SECOND, _COST_A_CLIP = 0.02, 1.0  # seconds of one core
_LACKING = """NOT speechless AND clip_id NOT IN (SELECT clip_id FROM texts WHERE text NOT NULL)
              AND clip_id NOT IN (SELECT clip_id FROM transcripts)"""


@dataclass(frozen=True)
class Transcribed:
    clips: int
    with_text: int
    new: int
    problems: list[Problem]

    def __str__(self) -> str:
        return f"{self.with_text:,} of {self.clips:,} clips have text; {self.new:,} transcribed now"


def transcribe(
    corpus: Location,
    *,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    language: str | None = None,
    again: bool = False,
    engine: Engine | None = None,
) -> Transcribed:
    """`model` is a Whisper model's hub name or folder. Without a `language`, each clip's is guessed.

    A source's own text is never replaced. With `again`, transcripts by another model or in another language are.
    """
    Corpus(corpus)
    folder = find_model(model, (WHISPER,))
    if lacking := [name for name in ("tokenizer.json", "generation_config.json") if not (folder / name).is_file()]:
        raise VoxmineError(f"{model} has no {lacking[0]}. Copy that from the model that it was trained from.")
    token = _token(folder, language)
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        if not catalogue.count:
            raise VoxmineError(f"{opened} has no clips. Run `voxmine extract` first.")
        stored = store_model(opened.store, folder)
        table = transcripts_table(opened, schemas.digest(stored, token))
        if again and (others := set(transcript_shards(opened)) - set(opened.log.shards(table))):
            transcriber_in(opened.store, stored, token)  # one that cannot be loaded replaces nothing
            opened.log.commit(remove=others)
        make_texts(catalogue)
        job, visits = plan_visits(catalogue, "transcribe", _LACKING, _COST_A_SECOND, _COST_A_CLIP)
        work = functools.partial(_transcribe, opened.store, table, stored, token, opened.settings.extract.channel)
        done = committed(opened, run_visits(engine, job, work, visits))
        compact(opened, [table], engine)
        make_texts(catalogue)
        with_text = catalogue.rows("SELECT count(text) FROM texts SEMI JOIN clips USING (clip_id)")[0][0]
    name_problems(done.problems, "they have no text")
    if opened.settings.codebook.text and opened.log.shards(codebook_table(opened)):
        from .bagging import codebook

        codebook(corpus, engine=engine)
    return Transcribed(catalogue.count, with_text, done.clips, done.problems)


def _token(folder: Path, language: str | None) -> str | None:
    """What the model calls a language. One that knows only English has no word for it."""
    if not language:
        return None
    known = {token.strip("<|>"): token for token in configuration(folder, folder, "generation_").get("lang_to_id", {})}
    codes = list(known) or ["en"]
    wanted = language.lower() if language.lower() in codes else known_language(language)
    matches = [wanted] if wanted in codes else [code for code in codes if is_among(wanted, (code,))]
    if not matches:
        raise unknown("language for this model", language, codes)
    return known.get(matches[0])


def transcriber_in(store: Store, model: str, token: str | None) -> "Transcriber":
    folder = stored_folder(store, model)
    from ..features.transcriber import load_transcriber

    return load_transcriber(folder, token)


def _transcribe(
    store: Store, table: str, model: str, token: str | None, channel: int | None, visits: Sequence[Visit]
) -> Outcome:
    """On a worker. A clip in which nothing is heard gets an empty text, so that it is not tried again."""
    ids, problems = list[tuple[str, str]](), list[Problem]()
    texts = list(transcriber_in(store, model, token)(spans_of(visits, channel, ids, problems)))
    rows = [
        {"clip_id": clip, "recording_id": recording, "text": text, "model": model, "language": token}
        for (clip, recording), text in zip(ids, texts, strict=True)
    ]
    return Outcome(store.write_shard(table, schemas.TRANSCRIPTS, rows), problems, len(rows))
