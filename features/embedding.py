"""A user's own speaker embedding model, in ONNX."""

import numpy as np

from ..corpus.audio import RATE
from ..corpus.errors import VoxmineError
from .frames import F32, HOP
from .jit import Matrix, Vector
from .runtime import load_onnx
from .timbre import triangles

_BANDS, _FRAME = 80, 400
_BANK = triangles(_BANDS, 20, RATE / 2, 700)
_POVEY = (np.hanning(_FRAME) ** 0.85).astype(F32)
_NEEDED = (
    "Give an ONNX model with one float32 input, either 16 kHz samples [batch, samples] or [batch, 1, samples] or "
    f"Kaldi's filter banks [batch, frames, {_BANDS}], and one vector as its output."
)


def filter_banks(samples: Vector) -> Matrix:
    """Log mel bands [frame, 80] of 16-bit values with Kaldi's defaults and no dither, less each band's mean."""
    frames = np.lib.stride_tricks.sliding_window_view(samples * F32(32768), _FRAME)[::HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= F32(0.97) * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * _POVEY, 512)[:, :-1]) ** 2
    bands = np.log(np.maximum(power @ _BANK, np.finfo(F32).eps))
    return bands - bands.mean(axis=0)


class Embedder:
    """Raises `VoxmineError` if the model does not fit. Of several outputs, one with "emb" in its name is preferred."""

    def __init__(self, model: bytes) -> None:
        try:
            self._session = load_onnx(model)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise _unfit(f"cannot be loaded ({str(error).strip()})") from None
        inputs, outputs = self._session.get_inputs(), [output.name for output in self._session.get_outputs()]
        sizes = [size if isinstance(size, int) and size > 0 else None for each in inputs for size in each.shape]
        self._banks = len(sizes) == 3 and sizes[2] == _BANDS
        waveform = len(sizes) == 2 or (len(sizes) == 3 and sizes[1] == 1)
        if [each.type for each in inputs] != ["tensor(float)"] or not (self._banks or waveform):
            raise _unfit(
                "takes " + (", ".join(f"{i.name!r}, a {i.type} shaped {i.shape}" for i in inputs) or "nothing")
            )
        self._input, self._rank = inputs[0].name, len(sizes)
        self._output = next((name for name in outputs if "emb" in name.lower()), outputs[0])
        self._length = (sizes[1] and _FRAME + HOP * (sizes[1] - 1)) if self._banks else sizes[-1]
        noise = np.random.default_rng(0).normal(0, 0.1, 2 * RATE).astype(F32)
        short, long = self._run(noise[:RATE]), self._run(noise)
        if short.shape != long.shape or short.squeeze().ndim != 1:
            raise _unfit(f"gives {self._output!r} shaped {list(short.shape)} for 1 s and {list(long.shape)} for 2 s")

    def embed(self, samples: Vector) -> Vector:
        """A vector of length one, or zeros where the model's is not finite.

        Missing samples are silence. Audio is repeated to fill a second, and repeated or cut to a model's fixed length.
        """
        vector = self._run(samples).ravel().astype(float)
        length = np.linalg.norm(vector)
        return (vector / length if 0 < length < np.inf else np.zeros_like(vector)).astype(F32)

    def _run(self, samples: Vector) -> np.ndarray:
        wave = np.resize(np.nan_to_num(samples).astype(F32), self._length or max(len(samples), RATE))
        given = filter_banks(wave)[None] if self._banks else wave.reshape((1,) * (self._rank - 1) + (-1,))
        try:
            return np.asarray(self._session.run([self._output], {self._input: given})[0], F32)
        except Exception as error:
            raise _unfit(f"fails on an input shaped {list(given.shape)} ({str(error).strip()})") from None


def _unfit(finding: str) -> VoxmineError:
    return VoxmineError(f"The speaker model {finding}. {_NEEDED}")
