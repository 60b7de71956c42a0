"""A sequence of float32 values that may be too long for memory."""

import os
import tempfile
from typing import IO, Self

import numpy as np

from .errors import writing_to

IN_MEMORY = 8_000_000  # values: 32 MB, or eight minutes of audio


class Spool:
    """Append, then slice like an array. Past `IN_MEMORY` values it moves to a file in `$TMPDIR` that has no name."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._length = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def __len__(self) -> int:
        return self._length

    def append(self, values: np.ndarray) -> None:
        self._blocks.append(np.ascontiguousarray(values, np.float32).ravel())
        self._length += values.size
        if self._length > IN_MEMORY:
            with writing_to(tempfile.gettempdir()):
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(block.data for block in self._blocks)
                self._file.flush()
            self._blocks.clear()

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self._length)
        if self._file:
            values = np.empty(max(0, stop - start), np.float32)
            os.preadv(self._file.fileno(), [values.data], 4 * start)  # keeps no position, so threads can share it
            return values
        if len(self._blocks) != 1:
            self._blocks = [np.concatenate([np.empty(0, np.float32), *self._blocks])]
        return self._blocks[0][start:stop]
