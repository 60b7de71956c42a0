"""Folds that keep each speaker whole."""

import numpy as np
import pandas as pd

FOLDS = 5


def speaker_folds(speakers: np.ndarray, labels: np.ndarray, seed: int, count: int = FOLDS) -> np.ndarray:
    """Speakers are dealt out in the order of their mean labels, so that each fold gets some of every kind."""
    means = pd.DataFrame(labels).groupby(speakers).mean().sample(frac=1, random_state=seed)
    varied = means.nunique().sort_values(kind="stable").index.tolist()
    order = means.sort_values(varied, kind="stable").index
    return np.asarray(order.get_indexer(speakers) % min(count, len(order)))
