"""What Whisper hears in clips."""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import transformers

from ..corpus.audio import RATE, Samples
from ..corpus.devices import best_device
from .networks import by_pieces, inferring, load_network, placed

_BATCH = {"cpu": 8, "cuda": 32}  # pieces
_TOKENS = 20, 12, 440  # that a piece may have: at least, for each second, and at most; more are a model in a loop
_SILENCE = 1e-5  # of full scale; Whisper makes up words for it


class Transcriber:
    """`language` is the model's token for it, or None to have it guessed."""

    def __init__(self, folder: Path, language: str | None) -> None:
        network, self._prepare = load_network(folder, transformers.WhisperForConditionalGeneration)
        self._device, self._turn = best_device(), threading.Lock()
        self._network = placed(network, self._device)
        self._tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        multilingual = getattr(network.generation_config, "is_multilingual", True)
        self._options = {"language": language, "task": "transcribe"} if multilingual else {}

    def __call__(self, clips: Iterable[Samples]) -> Iterator[str]:
        """Greedy decoding of each 30 s, padded as Whisper was trained: without that it makes more mistakes."""
        results = by_pieces(clips, self._texts, lambda pieces: len(pieces) >= _BATCH[self._device.type])
        return (" ".join(" ".join(texts).split()) for texts in results)

    def _texts(self, pieces: Sequence[np.ndarray]) -> list[str]:
        least, a_second, most = _TOKENS
        limits = [min(least + a_second * len(piece) // RATE, most) for piece in pieces]
        spectra = self._prepare(pieces, sampling_rate=RATE, return_tensors="pt").input_features
        with self._turn, inferring(self._device):
            tokens = self._network.generate(spectra.to(self._device), max_new_tokens=max(limits), **self._options)
        texts = self._tokenizer.batch_decode(
            [t[:n] for t, n in zip(tokens, limits, strict=True)], skip_special_tokens=True
        )
        return [text if np.abs(piece).max() > _SILENCE else "" for text, piece in zip(texts, pieces, strict=True)]


@functools.lru_cache(maxsize=1)
def load_transcriber(folder: Path, language: str | None) -> Transcriber:
    return Transcriber(folder, language)
