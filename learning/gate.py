"""Telling clips that are like degraded copies from those like their originals, so that each kind gets its own model."""

from dataclasses import dataclass

import numpy as np

_USUAL = 0.9  # the share of the originals that count as such


@dataclass(frozen=True)
class Gate:
    """A row is degraded if it lies beyond `limit` in the `direction` of the copies."""

    direction: np.ndarray
    limit: float

    @classmethod
    def of(cls, rows: np.ndarray, originals: int) -> "Gate":
        """`rows` are centred, and begin with so many `originals`. Both kinds weigh the same."""
        from sklearn.linear_model import Ridge

        copied, ridge = np.arange(len(rows)) >= originals, Ridge(np.vecdot(rows, rows).mean(), solver="lsqr")
        direction = ridge.fit(rows, copied, np.where(copied, 1, copied.sum() / originals)).coef_
        return cls(direction, float(np.quantile(rows[:originals] @ direction, _USUAL)))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows @ self.direction > self.limit)
