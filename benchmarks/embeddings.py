"""Embeddings beside plain float32 PyTorch on the same unpadded clips: speed on one thread, and UAR.

usage: embeddings.py MODEL TABLE:ATTRIBUTE [TABLE:ATTRIBUTE ...]
"""

import sys
import time

from common import Labelled, load, print_header, print_row

# isort: split
import numpy as np
import torch
import transformers

from voxmine.features.encoders import Encoder
from voxmine.features.pretrained import find_model

TURN = 20  # clips that each takes in turn, so that both meet the same machine


def plain(folder):
    """transformers' own layers in float32, with Whisper's positions cut to length."""
    network = transformers.AutoModel.from_pretrained(folder).eval()
    prepare = transformers.AutoFeatureExtractor.from_pretrained(folder)

    def states(samples):
        (given,) = prepare(samples, sampling_rate=16_000, padding=False, return_tensors="pt").values()
        if network.config.model_type != "whisper":
            layers = network(given, output_hidden_states=True).hidden_states[1:]
            yield from layers[len(layers) // 6 - 1 :: len(layers) // 6]
            return
        encoder, gelu = network.encoder, torch.nn.functional.gelu
        frames = gelu(encoder.conv2(gelu(encoder.conv1(given)))).mT
        frames = frames + encoder.embed_positions.weight[: frames.shape[1]]
        for layer in encoder.layers:
            yield (frames := layer(frames, None))

    @torch.inference_mode()
    def embed(samples):
        return np.ravel([(each[0].numpy().mean(axis=0), each[0].numpy().std(axis=0)) for each in states(samples)])

    return lambda clips: map(embed, clips)


def main(model, *texts):
    torch.set_num_threads(1)
    both = Encoder(find_model(model)), plain(find_model(model))
    print_header(model, "voxmine, x real time", "PyTorch", "Times as fast", "voxmine, UAR %", "PyTorch")
    for task in map(Labelled, texts):
        rows, spent, audio = ([], []), np.zeros(2), 0
        for first in range(0, len(task.files), TURN):
            clips = [load(path) for path in task.files[first : first + TURN]]
            audio += sum(map(len, clips)) / 16_000
            for number, embed in enumerate(both):
                start = time.perf_counter()
                rows[number].extend(embed(clips))
                spent[number] += time.perf_counter() - start
        scores = (task.uar(lambda _, features=features: features, repeats=6) for features in map(np.stack, rows))
        print_row(
            task.title,
            *(f"{x:.1f}" for x in audio / spent),
            f"{spent[1] / spent[0]:.2f}",
            *(f"{s:.1f}" for s in scores),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
