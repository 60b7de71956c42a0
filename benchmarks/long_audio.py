"""Long recordings: what cutting keeps, the whole job beside the usual script, and the memory that ten hours take.

usage: long_audio.py SPEECH_FOLDER NOISE_FOLDER [--part cutting|throughput|memory]
"""

import argparse
import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import audio_files, load, print_header, print_row, seconds, smile, voxmine, watched

# isort: split
import av
import numpy as np
import pandas as pd
import soundfile
import soxr

from voxmine.features.speech import fetch_detector

RATE, HOP = 16_000, 160


def trimmed(samples):
    """From the first to the last 10 ms within 30 dB of the loudest."""
    power = np.square(samples[: len(samples) // HOP * HOP].reshape(-1, HOP)).mean(axis=1)
    loud = np.flatnonzero(power > power.max() / 1000)
    return samples[loud[0] * HOP : (loud[-1] + 1) * HOP]


def cutting(speech_folder, noise_folder, scratch):
    """Each noise file in turn, with pauses and a run of one to five utterances after it. Levels are left as they are."""
    rng, utterances, parts = np.random.default_rng(0), iter(audio_files(speech_folder)), []
    for noise in audio_files(noise_folder):
        parts.append((load(noise), False))
        for path in itertools.islice(utterances, rng.integers(1, 6)):
            parts += [(np.zeros(int(rng.uniform(0.2, 1.5) * RATE)), False), (trimmed(load(path)), True)]
    is_speech = np.concatenate([np.full(len(samples), kind) for samples, kind in parts])
    soundfile.write(scratch / "mix.flac", np.concatenate([samples for samples, _ in parts]), RATE)
    voxmine("run", scratch / "mixed", scratch / "mix.flac", "--no-audio", "--no-descriptors")
    clips, covered = pd.read_parquet(scratch / "mixed/export/data"), np.zeros(len(is_speech), bool)
    for start, end in (RATE * clips[["start", "end"]].to_numpy()).astype(int):
        covered[start:end] = True
    lengths = clips.end - clips.start
    print(f"{len(covered) / RATE / 60:.0f} min; clips of {lengths.min():.1f} to {lengths.max():.1f} s", end=" ")
    print(
        f"cover {100 * covered[is_speech].mean():.1f} % of the speech and {100 * covered[~is_speech].mean():.1f} % of the rest"
    )


def usual_script(path, name):
    """What people write today: decode with PyAV, find speech with Silero, and measure it with openSMILE."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    detector, peer = onnxruntime.InferenceSession(fetch_detector(), options), smile(name)
    with av.open(str(path)) as file:
        resampler = av.AudioResampler("fltp", "mono", RATE, frame_size=30 * RATE)
        samples = np.hstack(
            [
                out.to_ndarray()[0]
                for frame in itertools.chain(file.decode(), [None])
                for out in resampler.resample(frame)
            ]
        )
    rows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 0)), 576)[::512]
    state, found = dict.fromkeys("hc", np.zeros((1, 1, 128), "float32")), []
    for block in np.array_split(rows, len(rows) // 400):
        chances, state["h"], state["c"] = detector.run(None, {"input": block.copy(), **state})
        found.append(chances.ravel() > 0.5)
    edges = np.flatnonzero(np.diff(pd.Series(np.hstack(found)).rolling(7, 1, center=True).max(), prepend=0, append=0))
    for start, end in 512 * edges.reshape(-1, 2):
        if end - start > RATE / 2:
            peer.process_signal(samples[start:end].clip(-0.999, 0.999), RATE)


def throughput(speech_folder, _, scratch):
    (scratch / "episodes").mkdir()
    hours = 0
    for number, paths in enumerate(np.array_split(audio_files(speech_folder), 12)):
        samples = soxr.resample(np.concatenate([load(path) for path in paths]), RATE, 44_100)
        soundfile.write(scratch / f"episodes/{number}.mp3", samples, 44_100, compression_level=0.7)
        hours += len(samples) / 44_100 / 3600
    print_header(
        f"{hours:.1f} h of MP3 on two cores, times real time", "voxmine", "PyAV, Silero and openSMILE", "ratio"
    )
    for name in ("egemaps", "compare"):
        ours = seconds(voxmine, "harvest", scratch / name, scratch / "episodes")
        ours += seconds(voxmine, "extract", scratch / name, "--set", name, "--workers", 2)
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            theirs = seconds(list, pool.map(usual_script, (scratch / "episodes").iterdir(), itertools.repeat(name)))
        print_row(f"`{name}`", f"{3600 * hours / ours:.0f}", f"{3600 * hours / theirs:.0f}", f"{theirs / ours:.1f}")


def memory(speech_folder, _, scratch):
    speech, long = np.concatenate([load(path) for path in audio_files(speech_folder, 300)]), scratch / "long.wav"
    with soundfile.SoundFile(long, "w", RATE, 1, "PCM_16") as file:
        while file.frames < 10 * 3600 * RATE:
            file.write(speech[: 10 * 3600 * RATE - file.frames])
    print_header("A ten-hour file", "Seconds", "Command, MB", "Worker, MB")
    jobs = {
        "`run`, with audio exported": ("run", scratch / "a", long, "--workers", 1),
        "`run --segment none --set compare`": (
            "run",
            scratch / "b",
            long,
            "--workers",
            1,
            "--segment",
            "none",
            "--set",
            "compare",
        ),
        "`features`": ("features", long, "-o", scratch / "out.csv"),
        "`features --level lld`": ("features", long, "--level", "lld", "-o", scratch / "out.parquet"),
    }
    for title, words in jobs.items():
        print_row(title, *(f"{figure:.0f}" if figure else "" for figure in watched(*words)))


if __name__ == "__main__":
    parser, parts = argparse.ArgumentParser(), {part.__name__: part for part in (cutting, throughput, memory)}
    parser.add_argument("folders", nargs=2, type=Path)
    parser.add_argument("--part", choices=parts)
    args = parser.parse_args()
    for part in [args.part] if args.part else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](*args.folders, Path(folder))
