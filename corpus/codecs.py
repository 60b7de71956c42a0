"""Samples through FFmpeg's lossy codecs and filters, and back."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import av
import av.filter
import numpy as np

from .audio import RATE, from_array

# The encoder, the samples by which its output is late, and its bit rates in kbit/s at 16 kHz.
CODECS = {"opus": ("libopus", 104, (6, 128)), "mp3": ("libmp3lame", 1105, (8, 160))}


def through_codec(samples: np.ndarray, codec: str, kilobits: float) -> np.ndarray:
    """As many samples as were given, and in step with them."""
    name, late, _ = CODECS[codec]
    encoder: Any = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.layout, encoder.bit_rate = RATE, "mono", round(1000 * kilobits)
    encoder.format, encoder.options = encoder.codec.audio_formats[-1], {"compression_level": "5"}
    peak = max(float(np.abs(samples).max(initial=0)), 1)
    packets = encoder.encode(_frame(np.pad(samples / peak, (0, late)))) + encoder.encode(None)
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.layout = "mono"
    decoded = _samples(frame for packet in packets for frame in decoder.decode(av.Packet(bytes(packet))))
    return fitted(decoded[late:], len(samples)) * peak


def at_tempo(samples: np.ndarray, factor: float) -> np.ndarray:
    """Faster by a `factor` from 0.5 to 2, at the same pitch: similar pieces of the waveform are overlapped."""
    graph, frame = av.filter.Graph(), _frame(np.pad(samples, (0, RATE // 10)))
    source = graph.add_abuffer(sample_rate=RATE, format="flt", layout="mono", time_base=frame.time_base)
    graph.link_nodes(source, graph.add("atempo", str(factor)), graph.add("abuffersink")).configure()
    graph.push(frame)
    graph.push(None)
    frames: list[Any] = []
    try:
        while True:
            frames.append(graph.pull())
    except av.EOFError:
        return fitted(_samples(frames), round(len(samples) / factor))


def fitted(samples: np.ndarray, length: int) -> np.ndarray:
    return np.pad(samples[:length], (0, max(length - len(samples), 0)))


def _frame(samples: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
    return frame


def _samples(frames: Iterable[av.AudioFrame]) -> np.ndarray:
    every = list(frames)
    return from_array(np.concatenate([frame.to_ndarray()[0] for frame in every]), every[0].sample_rate)
