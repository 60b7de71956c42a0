"""Groups of like voices, by a Dirichlet-process mixture, which finds their number itself."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

from .space import principal

_MOST, _AXES = 12, 6
_LEAST = 0.03, 8  # a cluster's share of the rows, and its rows


def clusters_of(voices: np.ndarray, seed: int) -> list[np.ndarray]:
    """The rows of each cluster, the most typical first; the largest cluster first. Empty if all are one."""
    if len(voices) < 2 * _LEAST[1] or not voices.std(axis=0).any():
        return []
    axes = principal(voices.astype(float), min(_AXES, len(voices) // _LEAST[1]))
    # The prior expects clusters as wide as all the rows, so a split has to earn its keep.
    prior = {
        "weight_concentration_prior_type": "dirichlet_process",
        "covariance_prior": np.diag(_AXES * axes.var(axis=0) + 1e-9),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        single, mixture = (
            BayesianGaussianMixture(n_components=count, max_iter=500, random_state=seed, **prior).fit(axes)
            for count in (1, min(_MOST, len(voices) // _LEAST[1]))
        )
    # Its optimiser can leave one cloud in pieces: they must repay at least a second mean, by Schwarz's criterion.
    if len(axes) * (mixture.score(axes) - single.score(axes)) < (axes.shape[1] + 1) * np.log(len(axes)) / 2:
        return []
    which = mixture.predict(axes)
    clusters = []
    for number in np.unique(which):
        if len(rows := np.flatnonzero(which == number)) >= max(_LEAST[0] * len(voices), _LEAST[1]):
            clusters.append(rows[np.argsort(np.linalg.norm(axes[rows] - mixture.means_[number], axis=1))])
    return sorted(clusters, key=len, reverse=True) if len(clusters) > 1 else []
