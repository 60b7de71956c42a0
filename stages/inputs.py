"""Audio that is measured without being harvested: the rows of sources, a file at a time."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..corpus.audio import Span, span_of
from ..corpus.decode import Audio, open_audio
from ..corpus.errors import AudioError, VoxmineError
from ..corpus.recordings import AUDIO_SUFFIXES, stored_path
from ..features.rows import cautions
from ..features.threads import in_order
from ..harvest import listing
from ..harvest.listing import Listing
from .problems import Problem
from .progress import Progress

Result = TypeVar("Result")


class Inputs:
    """`problems` grows as they are measured."""

    def __init__(self, sources: Sequence[str | os.PathLike[str]], columns: Mapping[str, str] | None) -> None:
        self.rows: list[Listing] = []
        self.problems: list[Problem] = []
        self.measured = 0
        self._items: dict[int, str] = {}  # by a row's identity: how a message names it
        self._optional: set[int] = set()  # a folder's notes and tables, which are no input unless they hold audio
        for source in [os.fspath(source) for source in sources]:
            location = listing.locate(source)
            if (table := listing.table_at(location, columns)) is not None:
                if "file" not in table.columns:
                    raise VoxmineError(f"{source} has no column named file. Say which it is, as in --column file=path.")
                named = {row.row: row for row in listing.rows_of(table)}
                for index, number in enumerate(table.numbers):
                    self.rows.append(row := named.get(number, Listing(number, "", table.path.parent)))
                    if row.url:
                        listing.locate(row.url)
                    self._items[id(row)] = f"{table.where(index)}: {row.name}"
            elif Path(location).is_file():
                self.rows.append(Listing(1, stored_path(source), Path(location)))
            else:
                for found in listing.files_at(location):
                    name = found.name if len(sources) == 1 else os.path.relpath(found.path)  # names must not collide
                    self.rows.append(row := replace(found, name=stored_path(name)))
                    if row.path.suffix.lower() not in AUDIO_SUFFIXES:
                        self._optional.add(id(row))

    def measure(
        self, function: Callable[[Span, int, str | None], Result], *, channel: int | None, threads: int
    ) -> Iterator[tuple[Listing, Result | None]]:
        """Each row, in order, with `function(span, threads, text)`, or None if it failed. A file is decoded once."""
        by_file: dict[Path, list[int]] = {}
        for index, row in enumerate(self.rows):
            by_file.setdefault(row.path, []).append(index)
        inner = max(1, threads // max(len(by_file), 1))

        def of_file(indices: list[int]) -> dict[int, tuple[Result | None, list[tuple[str, str]]]]:
            if not self.rows[indices[0]].name:
                return dict.fromkeys(indices, (None, [("skipped", "it names no file")]))
            ends = [self.rows[index].end for index in indices]
            until = None if None in ends else max(end for end in ends if end is not None)
            try:
                with open_audio(self.rows[indices[0]].path, channel=channel, until=until) as audio:
                    return {index: of_row(self.rows[index], audio) for index in indices}
            except AudioError as error:
                return dict.fromkeys(indices, (None, [(error.reason, error.detail)]))

        def of_row(row: Listing, audio: Audio) -> tuple[Result | None, list[tuple[str, str]]]:
            try:
                span = span_of(row.name, audio.samples, row.start, row.end)
                return function(span, inner, row.text), list(cautions(span, audio.rate, audio.damaged))
            except AudioError as error:
                return None, [(error.reason, error.detail)]

        ready: dict[int, tuple[Result | None, list[tuple[str, str]]]] = {}
        turn = 0
        with Progress("measuring", len(self.rows), "rows") as progress:
            for results in in_order(of_file, by_file.values(), min(threads, len(by_file))):
                ready |= results
                progress.advance(len(results))
                while turn in ready:
                    (result, notes), row = ready.pop(turn), self.rows[turn]
                    self.problems += [Problem(self._items.get(id(row), row.name), *note) for note in notes]
                    self.measured += result is not None
                    if result is not None or id(row) not in self._optional:
                        yield row, result
                    turn += 1
        if not self.measured:
            raise VoxmineError(
                f"Nothing could be measured. {self.problems[0] if self.problems else 'No file was found'}."
            )
