"""What is said in each clip: its row's text, its share of the subtitles, or else its transcript."""

from . import schemas
from .audio import RATE
from .catalogue import Catalogue
from .corpus import Corpus
from .store import table_of

TRANSCRIPTS = "transcripts"

# A cue's words are dealt out over the clips that it overlaps, by the time that it shares with each.
# Joining by the minute keeps a long recording from pairing every cue with every clip.
_TEXTS = f"""
CREATE OR REPLACE TABLE texts AS WITH subtitled AS (
    SELECT DISTINCT ON (part_id) part_id, recording_id, cues FROM entries e JOIN listings l
    ON (e.source, e.row, e.path) = (l.source, l.row, l.path) AND e.start IS NOT DISTINCT FROM l.start
    WHERE current AND len(cues) > 0 ORDER BY rank, e.row
), cues AS (
    SELECT DISTINCT recording_id, cue.start AS first, least(cue."end", cue.start + 600) AS last, cue.text
    FROM (SELECT recording_id, unnest(cues) AS cue FROM subtitled) WHERE cue.start < 1e6
), spans AS (
    SELECT recording_id, clip_id, start / {RATE} AS start, "end" / {RATE} AS "end"
    FROM cut SEMI JOIN subtitled USING (part_id)
), shared AS (
    SELECT DISTINCT recording_id, first, last, text, clip_id, start, least(last, "end") - greatest(first, start) AS time
    FROM (SELECT *, unnest(minutes(first, last)) AS minute FROM cues)
    JOIN (SELECT *, unnest(minutes(start, "end")) AS minute FROM spans) USING (recording_id, minute) WHERE time > 0
), dealt AS (
    SELECT clip_id, first, string_split(text, ' ') AS words, len(words) / sum(time) OVER cue AS rate,
           sum(time) OVER (cue ORDER BY start) AS until,
           round((until - time) * rate) AS before, round(until * rate) AS after
    FROM shared WINDOW cue AS (PARTITION BY recording_id, first, last, text)
    QUALIFY sum(time) OVER cue > least((last - first) / 4, 0.5)
), spoken AS (
    SELECT clip_id,
           array_to_string(flatten(list(words[before::INTEGER + 1 : after::INTEGER] ORDER BY first)), ' ') AS text
    FROM dealt GROUP BY clip_id
), stated AS (
    SELECT clip_id, agreed(text) AS text FROM (FROM cut QUALIFY count(*) OVER (PARTITION BY part_id) = 1)
    JOIN entries USING (part_id) WHERE current AND text NOT NULL GROUP BY clip_id
)
SELECT clip_id, coalesce(stated.text, nullif(spoken.text, ''), nullif(transcripts.text, '')) AS text,
       CASE WHEN stated.text NOT NULL OR spoken.text <> '' THEN 'source' WHEN transcripts.text <> '' THEN 'model'
       END AS text_origin
FROM stated FULL JOIN spoken USING (clip_id) FULL JOIN transcripts USING (clip_id)
"""
_MINUTES = "CREATE OR REPLACE MACRO minutes(a, b) AS generate_series(floor(a / 60)::BIGINT, floor(b / 60)::BIGINT)"


def transcripts_table(corpus: Corpus, key: str = "") -> str:
    """A clip has the same id in every channel, and other words may be said there."""
    channel = corpus.settings.extract.channel
    return f"{TRANSCRIPTS}/{'mix' if channel is None else channel}-{key}"


def transcript_shards(corpus: Corpus) -> list[str]:
    """Of the channel in force, by any model."""
    return [shard for shard in corpus.log.shards(TRANSCRIPTS) if table_of(shard).startswith(transcripts_table(corpus))]


def make_texts(catalogue: Catalogue) -> None:
    """The table `texts`, by clip id. A row's text has no times, so it holds only where the row is one clip."""
    corpus = catalogue.corpus
    catalogue.offer("transcripts", corpus.store.dataset(transcript_shards(corpus), schemas.TRANSCRIPTS))
    catalogue.rows(_MINUTES)
    catalogue.rows(_TEXTS)
