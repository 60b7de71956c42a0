"""Long recordings: what cutting keeps, the whole job beside the usual script, and the memory that ten hours take.

usage: long_audio.py NOISE_FOLDER SPEECH_FOLDER ... [--part cutting|throughput|memory]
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


def phrases(samples):
    """An utterance as speech and pauses. Speech is within 30 dB of the loudest 10 ms, and bridges gaps under 0.3 s."""
    power = np.square(samples[: len(samples) // HOP * HOP].reshape(-1, HOP)).mean(axis=1)
    loud = np.flatnonzero(power > power.max() / 1000)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > 30) + 1)
    pieces = np.split(samples, [HOP * edge for run in runs for edge in (run[0], run[-1] + 1)])[1:-1]
    return [(piece, number % 2 == 0) for number, piece in enumerate(pieces)]


def cutting(speech_folders, noise_folder, scratch):
    print_header("Speech from", "Minutes", "Clips, s", "Speech covered, %", "Rest covered, %")
    each = [audio_files(folder) for folder in speech_folders]
    cut("all, in turn", itertools.chain(*zip(*each, strict=False)), noise_folder, scratch / "all")
    for folder, files in zip(speech_folders, each, strict=True):
        cut(folder.name, iter(files), noise_folder, scratch / folder.name)


def cut(title, utterances, noise_folder, scratch):
    """Each noise file in turn, followed by one to five utterances with a pause before each. Levels stay as they are."""
    rng, parts = np.random.default_rng(0), []
    scratch.mkdir()
    for noise in audio_files(noise_folder):
        parts.append((load(noise), False))
        for path in itertools.islice(utterances, rng.integers(1, 6)):
            parts += [(np.zeros(int(rng.uniform(0.2, 1.5) * RATE)), False), *phrases(load(path))]
    is_speech = np.concatenate([np.full(len(samples), kind) for samples, kind in parts])
    soundfile.write(scratch / "mix.flac", np.concatenate([samples for samples, _ in parts]), RATE)
    voxmine("run", scratch / "mixed", scratch / "mix.flac", "--no-audio", "--no-descriptors")
    clips, covered = pd.read_parquet(scratch / "mixed/export/data"), np.zeros(len(is_speech), bool)
    for start, end in (RATE * clips[["start", "end"]].to_numpy()).astype(int):
        covered[start:end] = True
    lengths = clips.end - clips.start
    shares = (f"{100 * covered[kind].mean():.1f}" for kind in (is_speech, ~is_speech))
    print_row(title, f"{len(covered) / RATE / 60:.0f}", f"{lengths.min():.1f} to {lengths.max():.1f}", *shares)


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


def throughput(speech_folders, _, scratch):
    (scratch / "episodes").mkdir()
    hours = 0
    for number, paths in enumerate(np.array_split(audio_files(speech_folders[0]), 12)):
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


def memory(speech_folders, _, scratch):
    speech, long = np.concatenate([load(path) for path in audio_files(speech_folders[0], 300)]), scratch / "long.wav"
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
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--part", choices=parts)
    args = parser.parse_args()
    for part in [args.part] if args.part else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](args.folders[1:], args.folders[0], Path(folder))
