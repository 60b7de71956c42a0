"""Spreading a speaker's labels to other clips of a guessed voice, and weighing that against a model's guess."""

import numpy as np
import pandas as pd

from .consensus import Labels

_LEAST = 0.5  # a label that is more likely wrong than right is not spread


def spread(labels: Labels, voices: np.ndarray, belonging: np.ndarray) -> pd.DataFrame:
    """The `value` and `confidence` that trusted labels give to other clips of their voice, indexed by clip.

    `belonging` is the chance that a clip is of its voice's main speaker, and zero if it should neither give nor take.
    The confidence is the product of two clips' chances, and of the value's share of the voice's labels.
    """
    clips = pd.DataFrame({"voice": voices, "value": labels.values, "chance": belonging})
    given = clips[labels.trusted & (belonging > 0)].groupby(["voice", "value"]).chance.agg(["sum", "max"])
    given["support"] = given["max"] * given["sum"] / given.groupby("voice")["sum"].transform("sum")
    best = given.reset_index().sort_values("support", kind="stable").drop_duplicates("voice", keep="last")
    takers = clips[~labels.trusted & ~labels.tied].drop(columns="value").join(best.set_index("voice"), on="voice")
    takers["confidence"] = takers.chance * takers.support
    return takers.loc[takers.confidence > _LEAST, ["value", "confidence"]]


def contested(guesses: pd.DataFrame) -> np.ndarray:
    """The `confidence` of each guess, given that at most one is right where two on one `number` differ in `value`."""
    twice = guesses[guesses.number.duplicated(keep=False)].groupby("number")
    both = twice.confidence.transform("prod").where(twice.value.transform("nunique") > 1, 0)
    both = both.reindex(guesses.index, fill_value=0).to_numpy(float).clip(max=1 - 1e-9)
    return np.asarray((guesses.confidence.to_numpy(float) - both) / (1 - both)).clip(0)
