"""The network of Silero VAD, on its makers' weights, as matrix products: ONNX Runtime is slower at this size."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from .frames import F32, dot
from .jit import Matrix, Vector, helper, kernel

STEP, CONTEXT = 512, 64  # new samples in a row, and those of the last row that precede them
HIDDEN = 128
_FRAME, _FRAMES = 256, 4  # a row's frames overlap by half, and the last ends in a mirror image
_HANN = (_FRAME * np.hanning(_FRAME + 1)[:-1]).astype(F32)  # scaled against the transform's own scaling
_STRIDES = (1, 2, 2, 1)


@dataclass(frozen=True, eq=False)
class Network:
    """Convolutions are weights [tap, in, out] and biases. The LSTM's gates are input, forget, cell and output."""

    convolutions: tuple[tuple[np.ndarray, Vector], ...]
    inputs: Matrix
    recurrent: Matrix
    bias: Vector
    output: Vector
    offset: float

    @classmethod
    def of(cls, weights: bytes) -> "Network":
        w = safetensors.numpy.load(weights)
        convolutions = tuple((w[f"conv{n}.weight"].T.copy(), w[f"conv{n}.bias"]) for n in (1, 2, 3, 4))
        lstm = w["lstm_cell.weight_ih"].T.copy(), w["lstm_cell.weight_hh"].copy()
        bias = w["lstm_cell.bias_ih"] + w["lstm_cell.bias_hh"]
        return cls(convolutions, *lstm, bias, w["final_conv.weight"].flatten(), float(w["final_conv.bias"][0]))

    def probabilities(self, wave: Vector, state: Matrix) -> np.ndarray:
        """Of speech, for each `STEP` after the `CONTEXT` of `wave`. `state` [2, HIDDEN] is carried on in place."""
        frames = np.empty((len(wave) // STEP * _FRAMES, _FRAME), F32)
        _frame(wave, _HANN, frames)
        values = np.abs(np.fft.rfft(frames, norm="forward")).reshape(-1, _FRAMES, _FRAME // 2 + 1)
        for (weights, bias), stride in zip(self.convolutions, _STRIDES, strict=True):
            values = _convolved(values, weights, bias, stride)
        gates, logits = values[:, 0] @ self.inputs + self.bias, np.empty(len(values), F32)
        _recur(gates, self.recurrent, self.output, state, logits)
        return np.asarray(0.5 + 0.5 * np.tanh((logits + self.offset) / 2))


def _convolved(values: np.ndarray, weights: np.ndarray, bias: Vector, stride: int) -> np.ndarray:
    """Three taps over the frames of [row, frame, channel], with zeros beyond them, and rectified."""
    rows, length, _ = values.shape
    out = np.empty((rows, -(-length // stride), len(bias)), F32)
    for place, middle in enumerate(range(0, length, stride)):
        first, last = max(middle - 1, 0), min(middle + 2, length)
        taps = weights[first - middle + 1 : last - middle + 1].reshape(-1, len(bias))
        np.matmul(values[:, first:last].reshape(rows, -1), taps, out=out[:, place])
    out += bias
    return np.maximum(out, 0, out=out)


@kernel
def _frame(wave: Vector, taper: Vector, frames: Matrix) -> None:
    for t in range(len(frames)):
        start = t % _FRAMES * (_FRAME // 2)
        row, frame = wave[t // _FRAMES * STEP + start :], frames[t]
        whole = min(_FRAME, CONTEXT + STEP - start)
        for n in range(whole):
            frame[n] = row[n] * taper[n]
        for n in range(whole, _FRAME):
            frame[n] = row[2 * whole - 2 - n] * taper[n]


@helper
def _tanh(x: F32) -> F32:
    """Lambert's continued fraction at half the argument, doubled. It is within 1e-6, and unlike libm's vectorises."""
    half = min(max(F32(0.5) * x, F32(-4.5)), F32(4.5))
    square, above, below = half * half, F32(19), F32(1)
    for odd in range(17, 0, -2):
        above, below = F32(odd) * above + square * below, above
    t = half * below / above
    return (t + t) / (F32(1) + t * t)


@helper
def _sigmoid(x: F32) -> F32:
    return F32(0.5) + F32(0.5) * _tanh(F32(0.5) * x)


@kernel
def _recur(gates: Matrix, recurrent: Matrix, output: Vector, state: Matrix, logits: Vector) -> None:
    h, c = state[0], state[1]
    for t in range(len(gates)):
        g = gates[t]
        for k in range(4 * HIDDEN):
            g[k] += dot(h[:HIDDEN], recurrent[k])
        logit = F32(0)
        for k in range(HIDDEN):
            c[k] = _sigmoid(g[HIDDEN + k]) * c[k] + _sigmoid(g[k]) * _tanh(g[2 * HIDDEN + k])
        for k in range(HIDDEN):
            h[k] = _sigmoid(g[3 * HIDDEN + k]) * _tanh(c[k])
            logit += max(h[k], F32(0)) * output[k]
        logits[t] = logit
