"""Which clips an export takes."""

from dataclasses import dataclass

import numpy as np

from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError


@dataclass(frozen=True)
class Sieve:
    """A clip whose measure is undefined fails a bound on it."""

    min_snr: float | None = None
    max_clipping: float | None = None
    min_bandwidth: float | None = None
    one_speaker: bool = False

    def __post_init__(self) -> None:
        if not 0 <= (self.max_clipping or 0) < 1:
            raise VoxmineError(f"The most clipping is {self.max_clipping}. Give a share, such as 0.01 for 1 %.")

    def _conditions(self) -> list[tuple[str, str, float]]:
        """Each in words and in SQL, with its bound."""
        every = [
            ("an `snr` of at least {:g} dB", "snr >= ?", self.min_snr),
            ("`clipping` of at most {:g}", "clipping <= ?", self.max_clipping),
            ("a `bandwidth` of at least {:g} Hz", "bandwidth >= ?", self.min_bandwidth),
            ("one speaker", "several <> ?", self.one_speaker or None),
        ]
        return [(words.format(bound), sql, bound) for words, sql, bound in every if bound is not None]

    def __str__(self) -> str:
        return " and ".join(words for words, _, _ in self._conditions())

    def kept(self, catalogue: Catalogue) -> np.ndarray:
        """For each clip, whether it passes."""
        conditions = self._conditions()
        test = " AND ".join(["true", *(sql for _, sql, _ in conditions)])
        passing = catalogue.query(f"SELECT ({test}) IS TRUE FROM clips ORDER BY number", *(c[2] for c in conditions))
        if not (kept := np.asarray(passing[0].to_numpy())).any():
            raise VoxmineError(f"None of the {catalogue.count:,} clips has {self}. Ask for less.")
        return kept
