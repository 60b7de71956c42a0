"""Functionals as a scikit-learn transformer."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from .declare import FeatureSet
from .extraction import opened_span
from .rows import Meter, meter_for
from .threads import in_order


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Turns paths, or arrays at `sample_rate`, into a row of functionals each. It learns nothing in `fit`.

    Undefined values are NaN, so put an imputer after it for models that take none.
    """

    def __init__(
        self,
        features: str | FeatureSet = "egemaps",
        *,
        sample_rate: float | None = None,
        pitch_range: tuple[float, float] | None = None,
        channel: int | None = None,
        encoder: str | None = None,
        threads: int = 1,
    ) -> None:
        self.features, self.sample_rate, self.pitch_range = features, sample_rate, pitch_range
        self.channel, self.encoder, self.threads = channel, encoder, threads

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        self._meter()
        return self

    def _meter(self) -> Meter:
        return meter_for(self.features, pitch_range=self.pitch_range, encoder=self.encoder)

    def transform(self, X: Any) -> np.ndarray:
        """`X` is a sequence, a column, or an array [clip, sample]."""
        meter = self._meter()
        clips = np.asarray(X) if hasattr(X, "shape") else X
        clips = clips[:, 0] if getattr(clips, "shape", ())[1:] == (1,) else clips

        def measure(clip: Any) -> np.ndarray:
            with opened_span(clip, self.sample_rate, None, None, self.channel) as span:
                return next(meter.rows(span, 1)).values[0]

        return np.array(list(in_order(measure, clips, self.threads)), np.float32).reshape(-1, len(meter.names))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array(self._meter().names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string = False, True
        return tags
