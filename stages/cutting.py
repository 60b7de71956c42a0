"""What a worker does with a recording's new parts: find their clips, guess who speaks, and measure their quality."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..corpus import schemas
from ..corpus.audio import RATE, Samples, Span, span_of
from ..corpus.decode import Audio
from ..corpus.errors import AudioError
from ..corpus.settings import Extract
from ..corpus.store import Store
from ..features.cutting import LONGEST, find_clips
from ..features.embedding import Embedder
from ..features.quality import quality
from ..features.speakers import find_speakers
from ..features.speech import MODEL, Detector, check_detector

DETECTOR = f"models/{MODEL}"  # a copy in the corpus, for workers that can see nothing else
_SILENT = 1e-4  # of full scale

Row = dict[str, Any]


class Part(NamedTuple):
    """A span in seconds, or a whole recording. It is `named` if its source says who speaks, or that several do."""

    id: str
    start: float | None
    end: float | None
    named: bool


@dataclass(frozen=True)
class _Speech:
    """A `divisible` one may be cut further."""

    part: Part
    span: tuple[int, int]
    divisible: bool


def cut_parts(
    store: Store, settings: Extract, recording: str, audio: Audio, parts: Sequence[Part]
) -> tuple[list[Row], list[Row]]:
    """A row for each part, and one for each clip."""
    rows, found, segment = [], [], settings.segment
    for part in parts:
        row = {"part_id": part.id, "recording_id": recording, "rate": audio.rate, "channels": audio.channels}
        try:
            span = span_of(part.id, audio.samples, part.start, part.end)
            row |= {"seconds": len(span) / RATE, "damaged": audio.damaged}
            divisible = segment == "vad" or (segment == "auto" and len(span) > LONGEST)
            spans = speech_in(span, None if segment == "none" else detector_of(store), settings)
            found += [_Speech(part, each, divisible) for each in spans]
        except AudioError as error:
            row |= failed(part, recording, error)
        rows.append(row)
    unknown = [speech for speech in found if settings.guess_speakers and not speech.part.named]
    known = [speech for speech in found if not settings.guess_speakers or speech.part.named]
    clips: list[Row] = [{"part_id": each.part.id, "start": each.span[0], "end": each.span[1]} for each in known]
    clips += _with_voices(recording, audio.samples, unknown, embedder_of(store, settings.speaker_model))
    for clip in clips:
        clip |= {"clip_id": schemas.clip_id(recording, clip["start"], clip["end"]), "recording_id": recording}
        clip |= quality(Span(audio.samples, clip["start"], clip["end"]))._asdict()
    return rows, clips


def failed(part: Part, recording: str, error: AudioError) -> Row:
    return {"part_id": part.id, "recording_id": recording, "reason": error.reason, "detail": error.detail}


def speech_in(span: Span, detector: Detector | None, settings: Extract) -> list[tuple[int, int]]:
    """The clips of a span, in samples of the whole recording. Raises `AudioError` if there are none."""
    if detector is None:
        return [(span.start, span.end)]
    whole, longest = settings.segment == "auto", round(settings.longest * RATE)
    if found := find_clips(
        span, detector, keep_short_whole=whole, threshold=settings.speech_threshold, longest=longest
    ):
        return [(span.start + start, span.start + end) for start, end in found]
    if any(np.any(np.abs(block) > _SILENT) for block in span.blocks()):
        raise AudioError("", "no speech", f"none was heard in {len(span) / RATE:.1f} s; --segment none would keep it")
    raise AudioError("", "silent", f"nothing in {len(span) / RATE:.1f} s is above -80 dB")


def _with_voices(recording: str, samples: Samples, found: list[_Speech], embedder: Embedder | None) -> Iterator[Row]:
    """A voice is named after its first clip. A recording's only clip has none: that would say nothing."""
    spans, divisible = [speech.span for speech in found], [speech.divisible for speech in found]
    turns, names = find_speakers(samples, spans, cut=divisible, embedder=embedder), dict[int, str]()
    left = iter(turns)
    for speech in found:
        for turn in left:
            name = names.setdefault(turn.voice, "guess-" + schemas.clip_id(recording, turn.start, turn.end)[:16])
            voice = {"voice": name, "voice_confidence": turn.confidence} if len(turns) > 1 and turn.confidence else {}
            yield {"part_id": speech.part.id, "start": turn.start, "end": turn.end, "several": turn.several} | voice
            if turn.end == speech.span[1]:
                break


@functools.lru_cache(maxsize=4)
def detector_of(store: Store) -> Detector:
    return Detector(check_detector(store.read(DETECTOR), f"{store}/{DETECTOR}"))


@functools.lru_cache(maxsize=2)
def embedder_of(store: Store, model: str | None) -> Embedder | None:
    return Embedder(store.read(model)) if model else None
