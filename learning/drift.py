"""Whether new clips differ from old ones by more than a few more speakers of the same kind would."""

import numpy as np
import pandas as pd

_SHUFFLES = 999
RISK = 0.01  # that a run finds drift where there is none
_LEAST = 0.5  # deviations; a smaller shift is not worth a message, however sure


def shifts(values: np.ndarray, new: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, bool]:
    """For each column, the shift of the `new` rows in deviations, or 0 if chance could give it; and whether there are
    enough `groups` to show any.

    Whole groups are shuffled between old and new, and the largest shift of any column is the yardstick for all
    (Westfall and Young 1993). Ranks are tested, so that a wild value decides nothing.
    """
    table = pd.DataFrame(values)
    means = table.groupby([new, groups]).mean()
    fresh, ranks = means.index.get_level_values(0).to_numpy(bool), means.rank()
    scores = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    draws = np.random.default_rng(0).permuted(np.tile(fresh, (_SHUFFLES, 1)), axis=1)
    largest = np.abs(draws @ scores).max(axis=1)
    chance = (1 + np.sum(largest[:, None] >= np.abs(fresh @ scores) - 1e-9, axis=0)) / (_SHUFFLES + 1)
    shift = ((table[new].mean() - table[~new].mean()) / table.std()).fillna(0).to_numpy()
    utmost = np.sort(np.arange(len(fresh)) - (len(fresh) - 1) / 2)[len(fresh) - fresh.sum() :].sum() / ranks.std().max()
    return np.where((chance <= RISK) & (np.abs(shift) >= _LEAST), shift, 0), bool(
        np.mean(largest >= utmost - 1e-9) < RISK
    )
