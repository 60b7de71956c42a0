"""`bags`: bags of words from any table of frames, with no corpus."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus.errors import VoxmineError, listed
from ..corpus.frames import read_columns
from ..corpus.settings import Bagging, changed
from ..corpus.sheets import Block, format_of, refuse_overwriting, write_sheet
from ..features.bags import Codebook, order_in, read_codebook, unnamed_descriptors, write_codebook
from ..features.clips import Clip, continue_on, learn_from
from .featuring import Featured

log = logging.getLogger(__name__)

_PERIOD = 0.01  # seconds from one frame to the next, where a table has no times
_MOST_WINDOWS = 10  # for each frame
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class _Timed:
    """A clip of a table, with the time at which each frame begins, and at which the last one ends."""

    name: str
    clip: Clip
    times: np.ndarray
    end: float


def bags(
    *tables: str | os.PathLike[str],
    out: str | os.PathLike[str],
    codebook: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
    update: bool = False,
    window: float | None = None,
    step: float | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Featured:
    """Write a bag for each clip of the `tables`, or for each `window` of so many seconds, to `out`.

    The words are learnt from the tables by `options`, which are the fields of `Bagging`, or are those of the file
    `codebook`, which `update` moves towards the tables' frames. They are written to `save`.
    """
    format_of(out := os.fspath(out))
    refuse_overwriting(out, [*tables, *filter(None, (codebook, save))])
    if save:
        refuse_overwriting(os.fspath(save), tables)
    if codebook and options:
        option = min(options).replace("_", "-")
        raise VoxmineError(f"The codebook {codebook} has its own settings. Leave out --{option}, or --codebook.")
    if update and not (codebook and save):
        raise VoxmineError("--update continues a codebook. Give it as --codebook, and say where it goes with --save.")
    if (step and not window) or not all(seconds is None or 0 < seconds < np.inf for seconds in (window, step)):
        raise VoxmineError("A window and its step are seconds above 0, and a step needs a window. Change them.")
    settings, book = changed(Bagging(), **options), read_codebook(codebook) if codebook else None
    columns = dict(columns or {}) | ({"class": settings.per_class} if settings.per_class not in ("", "class") else {})
    descriptors, timed = list(book.descriptors if book else ()), list[_Timed]()
    for table in tables:
        descriptors, found = _read(Path(table), columns, descriptors)
        timed += found
    if book is None and len(tables) > 1:
        descriptors, timed = _without_labels(descriptors, timed)
    clips = [each.clip for each in timed]
    if len(clips) > 1 and all(len(clip.frames) == 1 for clip in clips):
        log.warning("Each clip has one row, as with functionals, so its bag says little. Give a row for each frame.")
    book = learn_from(clips, descriptors, settings) if book is None else continue_on(book, clips) if update else book
    if book.vocabulary and (window or not any(clip.text for clip in clips)):
        lack = "a text has no times for windows" if window else "the table has no `text` column"
        raise VoxmineError(f"The codebook counts text, and {lack}. Use a codebook made without --text.")
    spans = [_windows(each, window, step or window) for each in timed]
    classes = sorted({clip.label for clip in clips if clip.label})
    write_sheet(out, book.names, (b for pair in zip(timed, spans, strict=True) for b in _blocks(book, *pair)), classes)
    if save:
        write_codebook(book, save)
    return Featured(out, sum(map(len, spans)), len(book.names), [])


def _read(path: Path, mapping: Mapping[str, str], wanted: Sequence[str]) -> tuple[list[str], list[_Timed]]:
    """The table's clips, with the descriptors that are `wanted`, or if none are with its own."""
    table = read_columns(path, mapping)
    roles, numbers = dict(table.roles), table.numbers
    files = roles.get("file", pa.chunked_array([pa.repeat(path.stem, len(numbers))])).combine_chunks()
    encoded = files.dictionary_encode()
    if len(distinct := encoded.dictionary.to_pylist()) > 1 and "" in distinct:
        raise VoxmineError(
            f"{path.name}: frame {files.index('').as_py() + 1:,} has no name, and others have. Give every row one."
        )
    codes = encoded.indices.to_numpy()
    if len(distinct) > 1 and distinct[-1].casefold() in _SUMMARIES and np.sum(codes == len(distinct) - 1) == 1:
        raise VoxmineError(f"{path.name} has a row {distinct[-1]!r}, which is a summary and no frame. Remove it.")
    order = np.argsort(codes, kind="stable")
    numbers = numbers[order] if np.any(np.diff(codes) < 0) else numbers
    times = roles["time"].to_numpy()[order] if "time" in roles else None
    firsts = _firsts(path, distinct, codes[order], times)
    ends = [*firsts[1:], len(numbers)]

    steady, labels = _steady(np.fmin.reduceat(numbers, firsts), np.fmax.reduceat(numbers, firsts))
    names = table.names or unnamed_descriptors(numbers.shape[1])
    if wanted:
        labels = steady & [name.casefold() not in map(str.casefold, wanted) for name in names]
        labels &= bool(table.names) or np.arange(len(names)) >= len(wanted)
    elif not table.names and "class" not in roles:
        labels[-1] = steady[-1] and not steady.all()
    if not table.names and labels[-1] and "class" not in roles:
        roles["class"] = table.last
    kept = np.flatnonzero(~labels)
    own = [names[i] for i in kept] if table.names else unnamed_descriptors(len(kept))
    own = list(wanted) if not table.names and len(own) == len(wanted) else own
    kept = kept[order_in(wanted or own, own, path.name)]
    unused = table.unused + [names[i] for i in np.flatnonzero(labels) if table.names]
    log.info(
        "%s: %s clips of %s frames, with %s descriptors%s%s", path.name, f"{len(firsts):,}", f"{len(numbers):,}",
        len(kept), f" and {listed(roles)}" * bool(roles), f"; not used: {listed(unused)}" * bool(unused),
    )  # fmt: skip

    steps = np.diff(times) if times is not None else np.empty(0)
    period = np.median(steps[steps > 0]) if np.any(steps > 0) else _PERIOD
    numbers = numbers if np.array_equal(kept, np.arange(numbers.shape[1])) else numbers[:, kept]
    stated = [
        roles[role].dictionary_encode().combine_chunks().take(order) if role in roles else None
        for role in ("text", "class")
    ]
    clips = []
    for first, end in zip(firsts.tolist(), ends, strict=True):
        said, label = (_stated(column, first, end) for column in stated)
        if len(label) > 1:
            raise VoxmineError(
                f"{path.name}: {files[order[first]]} has the classes {listed(label, 3)}, and a clip has one. "
                "Give each stretch a name of its own, or rename that column."
            )
        starts = period * np.arange(end - first) if times is None else times[first:end]
        clip = Clip(numbers[first:end], " ".join(said) or None, "".join(label) or None)
        clips.append(_Timed(files[order[first]].as_py(), clip, starts, starts[-1] + period))
    return list(wanted or own), clips


def _steady(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the extremes [clip, column]: the columns that never change within a clip, and those of them that are labels.

    A number that differs only between clips, such as a rating, describes the clip and not its frames.
    """
    steady = ~np.any(low < high, axis=0)
    return steady, steady & (np.fmin.reduce(low) < np.fmax.reduce(high)) & ~steady.all()


def _without_labels(descriptors: list[str], timed: list[_Timed]) -> tuple[list[str], list[_Timed]]:
    """Those that show only across tables, as where each has one clip."""
    extremes = (np.array([extreme.reduce(each.clip.frames) for each in timed]) for extreme in (np.fmin, np.fmax))
    if not (labels := _steady(*extremes)[1]).any():
        return descriptors, timed
    names = np.array(descriptors)
    log.info("Not used, since they differ only between clips: %s", listed(names[labels]))
    return names[~labels].tolist(), [replace(t, clip=replace(t.clip, frames=t.clip.frames[:, ~labels])) for t in timed]


def _firsts(path: Path, names: Sequence[str], files: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """The rows at which a clip begins: those of a new name, and those at which the time starts again."""
    begins = np.diff(files, prepend=-1) != 0
    if times is None:
        return np.flatnonzero(begins)
    back = (np.diff(times, prepend=np.inf) < 0) & ~begins
    origins = times[np.maximum.accumulate(np.where(begins, np.arange(len(times)), 0))]
    if (missing := ~np.isfinite(times)).any():
        raise VoxmineError(
            f"{path.name}: a frame of {names[files[missing][0]]} has no time. Give it one, or remove it."
        )
    if (wrong := back & (times != origins)).any():
        raise VoxmineError(
            f"{path.name}: the times of {names[files[wrong][0]]} go backwards, to {times[wrong][0]:g}. "
            "Sort the rows by name and time, and give spans that overlap different names."
        )
    return np.flatnonzero(begins | back)


def _stated(column: pa.DictionaryArray | None, first: int, end: int) -> list[str]:
    """The different values of a clip's rows, which need not all have one."""
    if column is None:
        return []
    cells = column[first:end]
    return [cell for cell in cells.dictionary.take(cells.indices.unique()).to_pylist() if cell not in ("", "?", "nan")]


def _windows(clip: _Timed, window: float | None, step: float | None) -> np.ndarray:
    """[window, 2] in seconds: those that fit, or the whole clip."""
    spare = clip.end - clip.times[0] - (window or np.inf)
    if not window or not step or spare <= 0:
        return np.array([[clip.times[0], clip.end]])
    if spare / step > _MOST_WINDOWS * len(clip.times):
        raise VoxmineError(f"A step of {step:g} s gives {clip.name} far more windows than frames. Give a longer one.")
    return clip.times[0] + step * np.arange(int(spare / step + 1e-6) + 1)[:, None] + [0, window]


def _blocks(book: Codebook, timed: _Timed, spans: np.ndarray) -> Iterator[Block]:
    clip = timed.clip
    if book.vocabulary:
        found: Any = [book.bag(book.counts(clip.frames), len(clip.frames), clip.text)]
    else:
        found = book.window_bags(clip.frames, timed.times.searchsorted(spans - 1e-7))
    return (
        Block(timed.name, span[None].round(9), bag[None], clip.label) for span, bag in zip(spans, found, strict=True)
    )
