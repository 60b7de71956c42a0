"""The decoders that are neural networks. PyTorch is imported only when one learns or decodes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..corpus.audio import RATE
from ..corpus.extras import require_extra
from .classic import OnFeatures
from .decoder import Decoder, Input, Training
from .sequences import frame_scale, with_gaps_marked
from .space import F32, Scale

Size = Annotated[int, msgspec.Meta(ge=2, le=4096)]
Depth = Annotated[int, msgspec.Meta(ge=1, le=8)]
Steps = Annotated[int, msgspec.Meta(ge=1, le=10_000_000)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]

STEP = 0.04  # seconds from one value over time to the next
_AT_ONCE = {"recurrent": 6000, "waveform": 20 * RATE}  # of a clip


@dataclass(frozen=True)
class Network:
    """One of `layers.NETWORKS` with its `weights`, the last layer's `outputs` for each target, and a `scale`."""

    kind: str
    shape: tuple[int, int, int, int]
    weights: tuple[np.ndarray, ...]
    outputs: tuple[np.ndarray, ...]
    scale: Scale | None

    @classmethod
    def trained(cls, kind: str, training: Training, scale: Scale | None, decoder: Any, **regime: Any) -> "Network":
        require_extra("decoders", "Neural networks", "torch")
        from .descent import Regime, seeded, train
        from .layers import NETWORKS

        edges = np.cumsum([0, *(width or 1 for width in training.widths)])
        prepare = functools.partial(_prepared, kind, scale)
        shape = prepare(training.X[0]).shape[1], decoder.units, decoder.layers, int(edges[-1])
        with seeded(decoder.seed):
            network = NETWORKS[kind](*shape, decoder.dropout)
        network = train(network, training, prepare, Regime(steps=decoder.steps, seed=decoder.seed, **regime))
        weights = tuple(each.numpy() for each in network.state_dict().values())
        return cls(kind, shape, weights, tuple(map(np.arange, edges, edges[1:])), scale)

    @functools.cached_property
    def _module(self) -> Any:
        require_extra("decoders", "Neural networks", "torch")
        import torch

        from ..corpus.devices import best_device
        from .descent import seeded
        from .layers import NETWORKS

        with seeded(0):
            module = NETWORKS[self.kind](*self.shape, 0.0)
        module.load_state_dict(dict(zip(module.state_dict(), map(torch.tensor, self.weights), strict=True)))
        return module.eval().requires_grad_(False).to(best_device())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_module"}

    def over_time(self, clip: np.ndarray) -> list[np.ndarray]:
        """As `scores`, for the steps of one clip."""
        steps = self._steps(clip)
        return [steps[:, outputs] for outputs in self.outputs]

    def _steps(self, clip: np.ndarray) -> np.ndarray:
        module = self._module
        from ..corpus.devices import one_thread
        from .descent import outputs_of

        rows, most = _prepared(self.kind, self.scale, clip), _AT_ONCE.get(self.kind, len(clip))
        with one_thread():
            pieces = [outputs_of(module, rows[first : first + most], most) for first in range(0, len(rows), most)]
        return np.concatenate([piece.cpu().numpy() for piece in pieces])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A perceptron's rows are its steps."""
        return self._steps(rows) if len(rows) else np.empty((0, self.shape[-1]))

    def scores(self, X: Sequence[np.ndarray]) -> list[np.ndarray]:
        means = np.array([self._steps(clip).mean(axis=0) for clip in X]).reshape(-1, self.shape[-1])
        return [means[:, outputs] for outputs in self.outputs]

    def only(self, targets: Sequence[int]) -> "Network":
        return replace(self, outputs=tuple(self.outputs[target] for target in targets))


def _prepared(kind: str, scale: Scale | None, clip: np.ndarray) -> np.ndarray:
    """[time, column]. A waveform is brought to unit power, as in the paper, so its level plays no part."""
    if scale:
        return with_gaps_marked(scale, clip)
    if kind == "perceptron":
        return np.array(clip, F32, ndmin=2)
    samples = np.nan_to_num(clip.astype(F32), posinf=0, neginf=0)
    return ((samples - samples.mean()) / (10 * samples.std() + F32(1e-9)))[:, None]


@dataclass(kw_only=True, eq=False, repr=False)
class MLP(OnFeatures):
    """A feed-forward network of rectified linear units."""

    needs: ClassVar[tuple[str, ...]] = ("torch",)

    units: Size = 128
    layers: Depth = 2
    dropout: Share = 0.3
    steps: Steps = 600

    def machine(self, training: Training) -> Network:
        rate = 3e-3 * min(1, (100 / training.X.shape[1]) ** 0.5)
        return Network.trained("perceptron", training, None, self, pretrain=0, batch=64, length=1, rate=rate, shift=0)


@dataclass(kw_only=True, eq=False, repr=False)
class _OverTime(Decoder):
    """All targets share the layers, and each has a head. A clip's score is the mean of its steps'."""

    needs: ClassVar[tuple[str, ...]] = ("torch",)

    units: Size = 128
    layers: Depth = 1

    def predict_over_time(self, X: Any) -> list[Any]:
        """For each clip, what `predict` gives, but with a row for every 40 ms."""
        check_is_fitted(self, "fitted_")
        assert isinstance(self.fitted_, Network)
        return [self._values(self.fitted_.over_time(clip)) for clip in self._clips(X, self.shape_)]


@dataclass(kw_only=True, eq=False, repr=False)
class LSTM(_OverTime):
    """A bidirectional LSTM on frames. It first spends `pretrain` steps on all clips, without their labels."""

    takes: ClassVar[Input] = "frames"

    dropout: Share = 0.3
    steps: Steps = 1200
    pretrain: Annotated[int, msgspec.Meta(ge=0, le=10_000_000)] = 0

    def learn(self, training: Training) -> Network:
        regime = {"pretrain": self.pretrain, "batch": 32, "length": 200, "rate": 3e-3, "shift": 0.3}
        return Network.trained("recurrent", training, frame_scale(training.X), self, **regime)


@dataclass(kw_only=True, eq=False, repr=False)
class EndToEnd(_OverTime):
    """Convolutions and an LSTM on the waveform, at 16 kHz."""

    takes: ClassVar[Input] = "audio"

    dropout: Share = 0.1
    steps: Steps = 1000

    def learn(self, training: Training) -> Network:
        regime = {"pretrain": 0, "batch": 16, "length": 2 * RATE, "rate": 1e-3, "shift": 0}
        return Network.trained("waveform", training, None, self, **regime)
