"""What a worker does for `tune`: cut the audio around labelled clips in other ways, and measure what lies in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus import schemas
from ..corpus.audio import RATE, Span
from ..corpus.errors import AudioError
from ..corpus.recordings import open_recording
from ..corpus.settings import Extract
from ..corpus.store import ShardWriter
from ..features.cutting import LONGEST, clips_from
from ..features.enhancing import enhanced
from .applying import Gauge
from .cutting import detector_of
from .measuring import write_values
from .visiting import Visit

Cut = tuple[float, float]  # the detector's threshold, and the longest clip in seconds
Bounds = tuple[int, int] | None  # of a clip's part, in samples; None if that is kept whole


@dataclass(frozen=True)
class Recut:
    """`pieces` are, row by row of the one shard, a labelled clip's id and the samples that the piece shares with it.

    `rows` are those of each cut.
    """

    shards: list[str]
    pieces: list[tuple[str, int]]
    rows: dict[Cut, list[int]]


def recut(
    gauge: Gauge, settings: Extract, cuts: Sequence[Cut], parts: Mapping[str, Bounds], visits: Sequence[Visit]
) -> Recut:
    """A row has the features of all the gauge's sets, joined. The shard is never committed."""
    pieces, rows, values = list[tuple[str, int]](), {cut: list[int]() for cut in cuts}, []
    for visit in visits:
        until = (max(end for _, _, end in visit.clips) + LONGEST) / RATE
        try:
            with open_recording(visit.recording, visit.copies, channel=settings.channel, until=until) as audio:
                for clip, start, end in visit.clips:
                    found, known = (
                        _pieces(gauge, Span(audio.samples, start, end), parts[clip], cuts),
                        dict[tuple, int](),
                    )
                    for cut, (first, last) in ((each, piece) for each in cuts for piece in found[each]):
                        if (first, last) not in known:
                            known[first, last] = len(pieces)
                            pieces.append((clip, min(last, end) - max(first, start)))
                            with enhanced(Span(audio.samples, first, last), settings.enhance) as span:
                                values.append(np.concatenate(gauge(span, None)))
                        rows[cut].append(known[first, last])
        except AudioError:
            continue
    with ShardWriter(gauge.store, "recut", schemas.features_schema([""] * (len(values[0]) if values else 1))) as writer:
        for (clip, _), each in zip(pieces, values, strict=True):
            write_values(writer, (clip, ""), each)
    return Recut(writer.shards, pieces, rows)


def _pieces(gauge: Gauge, clip: Span, part: Bounds, cuts: Sequence[Cut]) -> dict[Cut, list[tuple[int, int]]]:
    """For each cut, the clips that the labelled one's votes would count for."""
    if part is None:
        return {cut: [(clip.start, clip.end)] for cut in cuts}
    around = Span(clip.whole, max(part[0], clip.start - LONGEST), min(part[1], clip.end + LONGEST, len(clip.whole)))
    speech, found = list(detector_of(gauge.store).probabilities(around)), {}
    for threshold, longest in cuts:
        edges = around.start + np.reshape(clips_from(speech, len(around), threshold, round(longest * RATE)), (-1, 2))
        lengths, shared = np.diff(edges)[:, 0], np.diff(edges.clip(clip.start, clip.end))[:, 0]
        counts = shared >= np.maximum(0.5 * np.minimum(lengths, len(clip)), 0.2 * lengths)
        found[threshold, longest] = [(int(first), int(last)) for first, last in edges[counts]]
    return found
