"""Learning from degraded copies too, without loss on clips like the originals."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .decoder import Decoder, Fitted, Training
from .gate import Gate
from .space import Points, Scale
from .standin import GaussianProcess


@dataclass(frozen=True)
class Routed:
    """A clip that the `gate` takes for degraded is scored by the model of the copies, `rough`."""

    scale: Scale
    gate: Gate
    clean: Fitted
    rough: Fitted

    def scores(self, X: np.ndarray) -> list[np.ndarray]:
        degraded = self.gate(self.scale(X))[:, None]
        return [np.where(degraded, *pair) for pair in zip(self.rough.scores(X), self.clean.scores(X), strict=True)]

    def only(self, targets: Sequence[int]) -> "Routed":
        return replace(self, clean=self.clean.only(targets), rough=self.rough.only(targets))


@dataclass(frozen=True)
class _Chain(Sequence[np.ndarray]):
    """Clips that are read only when they are asked for."""

    places: list[tuple[Sequence[np.ndarray], int]]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        clips, row = self.places[index]
        return clips[row]


def joined(parts: Sequence[Training]) -> Training:
    inputs = [part.X for part in parts]
    if isinstance(inputs[0], Sequence):
        X: Any = _Chain([pair for clips in inputs for pair in zip(itertools.repeat(clips), range(len(clips)))])
    else:
        X = Points.joined(inputs) if isinstance(inputs[0], Points) else np.concatenate(inputs)
    codes, groups = (np.concatenate([getattr(part, name) for part in parts]) for name in ("codes", "groups"))
    return replace(parts[0], X=X, codes=codes, groups=groups)


def learn_with(decoder: Decoder, originals: Training, copies: Sequence[Training]) -> Fitted:
    """A model of features, which is mostly linear, cannot serve both kinds well, so each kind gets its own."""
    if not (copies := [each for each in copies if len(each.X)]):
        return decoder.learn(originals)
    if isinstance(decoder, GaussianProcess):
        return decoder.learn(joined([originals, *copies]), originals=len(originals.X))
    if not isinstance(originals.X, np.ndarray):
        return decoder.learn(joined([originals, *copies]))
    rough = joined(copies)
    scale = Scale.of(both := np.concatenate([originals.X, rough.X]))
    return Routed(scale, Gate.of(scale(both), len(originals.X)), decoder.learn(originals), decoder.learn(rough))
