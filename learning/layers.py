"""The networks. Each takes a batch of clips and gives every head's outputs at every step [clip, step, output]."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..corpus.audio import RATE, hertz_of, mels_of

STACK = 4  # frames of 10 ms in a step of the recurrent networks
_FILTERS, _FINE, _LONG = 40, 80, 51  # and their lengths: 5 ms in samples, and 500 ms in frames
_STRIDE = 5  # samples between the first filters' outputs


class Perceptron(nn.Module):
    """Rows of features, as one step each."""

    def __init__(self, inputs: int, units: int, layers: int, outputs: int, dropout: float) -> None:
        super().__init__()
        sizes = [inputs, *[units] * (layers - 1)]
        self.body = nn.Sequential(*(m for n in sizes for m in (nn.Dropout(dropout), nn.Linear(n, units), nn.ReLU())))
        self.heads = nn.Linear(units, outputs)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.heads(self.body(rows))


class Recurrent(nn.Module):
    """A bidirectional LSTM on frames, `STACK` at a step. `rebuild` is the head that pre-training uses."""

    def __init__(self, inputs: int, units: int, layers: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.front = nn.Sequential(nn.Linear(STACK * inputs, units), nn.ReLU(), nn.Dropout(dropout))
        self.memory = nn.LSTM(units, units // 2, layers, batch_first=True, bidirectional=True)
        self.drop, self.heads = nn.Dropout(dropout), nn.Linear(units // 2 * 2, outputs)
        self.rebuild = nn.Linear(units // 2 * 2, STACK * inputs)

    def states(self, frames: torch.Tensor) -> torch.Tensor:
        return self.memory(self.front(stacked(frames)))[0]

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.heads(self.drop(self.states(frames)))


def stacked(frames: torch.Tensor) -> torch.Tensor:
    """The last frame is repeated to fill the last step."""
    filled = torch.cat([frames, frames[:, -1:].expand(-1, -frames.shape[1] % STACK, -1)], dim=1)
    return filled.reshape(len(frames), -1, STACK * frames.shape[2])


class Waveform(nn.Module):
    """Trigeorgis et al. (2016): 40 filters of 5 ms, a half-wave rectifier, pooling, 40 filters of 500 ms, the maximum
    across channels, and an LSTM.

    The first pooling goes down to 100 values a second, whose logarithms are taken. At the paper's 8,000, the long
    filters alone would cost 6,400 times as much.
    """

    def __init__(self, inputs: int, units: int, layers: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.fine = nn.Parameter(torch.from_numpy(_band_passes()).float())
        self.long = nn.Conv1d(_FILTERS, _FILTERS, _LONG, STACK, _LONG // 2, padding_mode="replicate")
        self.memory = nn.LSTM(_FILTERS // 2, units, layers, batch_first=True)
        self.drop, self.heads = nn.Dropout(dropout), nn.Linear(units, outputs)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        hop = RATE // 100
        padded = functional.pad(samples[..., 0], (0, _FINE - _STRIDE + -samples.shape[1] % hop))
        bands = (padded.unfold(1, _FINE, _STRIDE).contiguous() @ self.fine).relu_()
        levels = torch.log(bands.unflatten(1, (-1, hop // _STRIDE)).mean(dim=2) + 1e-3) / 2 + 2
        slow = self.long(self.drop(levels).mT).mT.unflatten(2, (-1, 2)).amax(dim=3)
        return self.heads(self.drop(self.memory(slow)[0]))


def _band_passes() -> np.ndarray:
    """[tap, filter], on the mel scale. Filters that are learnt from noise end up alike, but need far more speech."""
    hertz = hertz_of(np.linspace(mels_of(100), mels_of(7500), _FILTERS))
    window = np.hanning(_FINE + 2)[1:-1, None]
    return np.asarray(window * np.cos(2 * np.pi * hertz * (np.arange(_FINE)[:, None] - _FINE / 2) / RATE) / 4)


NETWORKS: dict[str, type[nn.Module]] = {"perceptron": Perceptron, "recurrent": Recurrent, "waveform": Waveform}
