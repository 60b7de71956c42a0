"""`features`: measure files without a corpus."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.errors import counted
from ..corpus.sheets import Block, format_of, refuse_overwriting, write_sheet
from ..corpus.spool import Spool
from ..features.declare import FeatureSet
from ..features.pretrained import WHISPER
from ..features.rows import Windows, meter_for
from .engine import usable_cores
from .inputs import Inputs
from .problems import Problem, name_problems

_ROWS_AT_ONCE = 6000


@dataclass(frozen=True)
class Featured:
    out: str
    rows: int
    columns: int
    problems: list[Problem]

    def __str__(self) -> str:
        return f"{counted(self.rows, 'row')} of {self.columns:,} features in {self.out}"


def features(
    *sources: str | os.PathLike[str],
    out: str | os.PathLike[str],
    set: str | FeatureSet = "egemaps",
    level: str = "functionals",
    window: float | None = None,
    step: float | None = None,
    pitch_range: tuple[float, float] | None = None,
    channel: int | None = None,
    columns: Mapping[str, str] | None = None,
    corpus: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> Featured:
    """Write `file`, `start`, `end` and the features of each file or table row to `out`, a .parquet, .csv or .arff.

    A row that cannot be measured is kept, as NaN, and named. The set `bags` needs the `corpus` whose codebook it uses.
    The set `whisper` is made by the `encoder`, a hub name or a folder, or else by the corpus's.
    """
    out, windows = os.fspath(out), Windows.of(window, step, level)
    format_of(out)
    refuse_overwriting(out, sources)
    name = set.lower() if isinstance(set, str) else None
    if not encoder and (name == "bags" or (name == WHISPER and corpus)):
        from .applying import corpus_meter

        meter = corpus_meter(corpus, name, level, windows)
    else:
        meter = meter_for(set, level, windows, pitch_range, encoder)
    names = meter.names
    inputs, count = Inputs(sources, columns), 0

    def spooled(span: Span, threads: int, text: str | None) -> tuple[np.ndarray, Spool]:
        """Rows wait for their turn in a spool, so that a long file's frames do not fill the memory."""
        times, values = [], Spool()
        for rows in meter.rows(span, threads, text):
            times.append(np.column_stack([rows.starts, rows.ends]) / RATE)
            values.append(rows.values)
        return np.concatenate([np.empty((0, 2)), *times]), values

    def blocks() -> Iterator[Block]:
        nonlocal count
        for row, result in inputs.measure(spooled, channel=channel, threads=threads or usable_cores()):
            if result is None or not len(result[0]):
                count += 1
                yield Block(
                    row.name, np.array([[row.start or 0, row.end]], float), np.full((1, len(names)), np.nan, np.float32)
                )
                continue
            times, values = result
            with values:
                count += len(times)
                for first in range(0, len(times), _ROWS_AT_ONCE):
                    part = values[first * len(names) : (first + _ROWS_AT_ONCE) * len(names)]
                    yield Block(row.name, times[first : first + _ROWS_AT_ONCE], part.reshape(-1, len(names)))

    write_sheet(out, names, blocks())
    name_problems(inputs.problems, "they are not listed")
    return Featured(out, count, len(names), inputs.problems)
