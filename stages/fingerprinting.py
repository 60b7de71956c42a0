"""The table of fingerprints: a recording a row, which workers write and read."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus.corpus import Corpus
from ..corpus.schemas import TEXT, WHOLE, digest
from ..features.fingerprints import BANDS, VERSION, Fingerprint

# `gaps` are the ticks from one peak to the next, as little-endian int32, which compress better than times.
FINGERPRINTS = pa.schema(
    {"recording_id": TEXT, "length": WHOLE, "gaps": pa.binary(), "bins": pa.binary(), "levels": pa.binary()}
)


def fingerprints_table(corpus: Corpus) -> str:
    return f"fingerprints/{digest(VERSION, corpus.settings.extract.channel)}"


def as_row(recording: str, found: Fingerprint) -> dict[str, Any]:
    return {
        "recording_id": recording,
        "length": found.length,
        "gaps": np.diff(found.times, prepend=0).astype("<i4").tobytes(),
        "bins": found.bins.tobytes(),
        "levels": found.levels.tobytes(),
    }


def from_row(shard: pa.Table, row: int) -> Fingerprint:
    length, gaps, bins, levels = (shard[name][row].as_py() for name in ("length", "gaps", "bins", "levels"))
    times = np.frombuffer(gaps, "<i4").cumsum()
    return Fingerprint(length, times, np.frombuffer(bins, np.uint8), np.frombuffer(levels, np.uint8).reshape(-1, BANDS))
