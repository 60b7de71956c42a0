"""A clip's embedding: the mean and deviation over time of a pretrained encoder's layers, on unpadded audio."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn import functional

from ..corpus.audio import RATE, Samples
from ..corpus.devices import best_device
from .networks import by_pieces, inferring, load_network, placed
from .pretrained import WHISPER

_LAYERS = 6  # that are pooled, evenly spread
_BATCH = {"cpu": 10 * RATE, "cuda": 600 * RATE}


class Encoder:
    """Whisper's encoder or one like wav2vec 2.0's, from a `folder`. `names` are the columns of its embeddings."""

    def __init__(self, folder: Path) -> None:
        network, self._prepare = load_network(folder, transformers.AutoModel)
        self._whisper, self._device = network.config.model_type == WHISPER, best_device()
        self._network = placed(network.encoder if self._whisper else network, self._device)
        depth, width = network.config.num_hidden_layers, network.config.hidden_size
        self._layers = sorted({-(-depth * part // _LAYERS) for part in range(1, _LAYERS + 1)})
        self.names = [f"layer{n}_{of}[{i}]" for n in self._layers for of in ("mean", "stddev") for i in range(width)]

    def __call__(self, clips: Iterable[Samples]) -> Iterator[np.ndarray]:
        """Each clip's embedding, which does not depend on the others; NaN under 25 ms."""
        most = _BATCH[self._device.type]
        return map(self._pooled, by_pieces(clips, self._moments, lambda pieces: sum(map(len, pieces)) >= most))

    def _pooled(self, parts: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
        if not parts:
            return np.full(len(self.names), np.nan, np.float32)
        lengths, moments = zip(*parts, strict=True)
        mean, square = np.average(moments, axis=0, weights=lengths).transpose(1, 0, 2)
        return np.stack([mean, np.sqrt(np.maximum(square - mean**2, 0))], axis=1).astype(np.float32).ravel()

    def _moments(self, pieces: Sequence[np.ndarray]) -> Iterable[tuple[int, np.ndarray]]:
        """Each piece's length, with the mean over time of each state and of its square [layer, 2, unit]."""
        prepare = functools.partial(self._prepare, sampling_rate=RATE, padding=False, return_tensors="pt")
        with inferring(self._device):
            inputs = [prepare(piece)[self._network.main_input_name].to(self._device) for piece in pieces]
            layers = self._whisper_states(inputs) if self._whisper else self._wave_states(inputs)
            moments = [
                torch.stack([torch.stack([each.mean(0), each.square().mean(0)]) for each in states])
                for number, states in enumerate(layers, 1)
                if number in self._layers
            ]
            return zip(map(len, pieces), torch.stack(moments, dim=1).double().cpu().numpy(), strict=True)

    def _wave_states(self, waves: Sequence[torch.Tensor]) -> Iterable[Sequence[torch.Tensor]]:
        """Each piece goes alone, because these networks normalise over time, padding included."""
        every = [self._network(wave, output_hidden_states=True).hidden_states[1:] for wave in waves]
        return ([states[0].float() for states in layer] for layer in zip(*every, strict=True))

    def _whisper_states(self, spectra: Sequence[torch.Tensor]) -> Iterator[Sequence[torch.Tensor]]:
        """The pieces' frames lie end to end, and only attention tells them apart.

        The last third of the layers work on the means of pairs of frames, which pooled states hardly show.
        """
        network = self._network
        stems = [functional.gelu(network.conv2(functional.gelu(network.conv1(each))))[0].T for each in spectra]
        states: Sequence[torch.Tensor] = [stem + network.embed_positions.weight[: len(stem)] for stem in stems]
        for number, layer in enumerate(network.layers):
            if number == -(-2 * len(network.layers) // 3):
                states = [
                    (each[::2] + torch.cat([each[1::2], each[-1:]])[: (len(each) + 1) // 2]) / 2 for each in states
                ]
            lengths, frames, attention = [len(each) for each in states], torch.cat(list(states)), layer.self_attn
            normal = layer.self_attn_layer_norm(frames)
            queries, keys, values = (
                project(normal).unflatten(1, (attention.num_heads, -1)).transpose(0, 1)[None].split(lengths, dim=2)
                for project in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            heard = map(functional.scaled_dot_product_attention, queries, keys, values)
            frames += attention.out_proj(torch.cat([each[0].transpose(0, 1).flatten(1) for each in heard]))
            frames += layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(frames))))
            yield (states := frames.split(lengths))


@functools.lru_cache(maxsize=1)
def load_encoder(folder: Path) -> Encoder:
    return Encoder(folder)
