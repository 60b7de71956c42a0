"""Builders and readers that the tests share."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import soundfile
from scipy.signal import lfilter, resample_poly

from voxmine import stages
from voxmine.harvest.synthesis import Manner, Voice, speak

RATE = 16_000
ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data"
VOXMINE = str(Path(sys.executable).with_name("voxmine"))
needs_real_speech = pytest.mark.skipif(not DATA.is_dir(), reason="no real speech beside the checkout")


def speech(seconds=2.0, pitch=140.0, seed=0):
    return speak(Voice(pitch), Manner(), seconds, np.random.default_rng(seed)).samples


def tone(hertz, seconds=1.0, amplitude=0.5, rate=RATE):
    return (amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("float32")


def vowel(periods, heights=None, formants=(600, 1300, 2500, 3500, 4500), widths=(110, 120, 150, 200, 250)):
    """Pulses at the given periods, in samples and to a sixteenth of one, through resonators."""
    places = np.cumsum(np.round(16 * np.asarray(periods)).astype(int))
    pulses = np.zeros(places[-1] + 1)
    pulses[places] = 1 if heights is None else heights
    wave = lfilter([1], [1, -0.96], resample_poly(pulses, 1, 16))
    for hertz, width in zip(formants, widths, strict=True):
        radius = np.exp(-np.pi * width / RATE)
        wave = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * hertz / RATE), radius**2], wave)
    wave = wave[1600:] - wave[1600:].mean()
    return (0.4 * wave / np.abs(wave).max()).astype("float32")


def write_audio(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, samples, rate, codec, *, video=False, bit_rate=96_000):
    """Mono samples through one of FFmpeg's encoders, perhaps beside a picture."""
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        sound = container.add_stream(codec, rate=rate, layout="mono", bit_rate=bit_rate)
        if picture:
            container.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "uint8"))) + picture.encode())
        frame = av.AudioFrame.from_ndarray(samples[None].astype("float32"), "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        container.mux(sound.encode(frame) + sound.encode())
    return path


def write_table(path, rows):
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def truth_of(voices):
    """file (absolute), name, speaker, emotion and gender."""
    table = pd.read_csv(voices / "files.csv", dtype=str).merge(pd.read_csv(voices / "truth.csv"))
    return table.assign(name=table.file, file=[str(voices / name) for name in table.file])


def read_export(folder):
    """An export's rows in the order of their clips, with class numbers as names."""
    parts = []
    for path in sorted((folder / "data").glob("*.parquet")):
        table = pq.read_table(path)
        parts.append(table.to_pandas())
        for name, feature in json.loads(table.schema.metadata[b"huggingface"])["info"]["features"].items():
            if feature["_type"] == "ClassLabel":
                parts[-1][name] = parts[-1][name].map(dict(enumerate(feature["names"])))
    return pd.concat(parts).sort_values(["source", "start", "clip_id"], ignore_index=True)


def rows_of(corpus, **options):
    stages.export(corpus, corpus / "out", **{"audio": False} | options)
    return read_export(corpus / "out")


def until(condition, seconds=120):
    """Wait for something that another process does."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return found


def many_spans(voices, folder, each=20):
    """A table that keeps two workers busy for some seconds."""
    rows = [{"file": path, "start": start / 20} for path in sorted(voices.glob("*.flac")) for start in range(each)]
    return write_table(folder / "spans.csv", rows)


def in_short_stretches(monkeypatch, in_memory):
    """Seconds of audio then take the paths of hours. Over `in_memory` samples go to the disk."""
    monkeypatch.setattr("voxmine.features.contours.STRETCH", 500)
    monkeypatch.setattr("voxmine.features.extractor.STRETCH", 500)
    monkeypatch.setattr("voxmine.features.extractor._CELLS", 30_000)
    monkeypatch.setattr("voxmine.corpus.spool.IN_MEMORY", in_memory)


def patched(folder, code):
    """An environment in which every Python process first runs `code`."""
    (folder / "patch").mkdir(exist_ok=True)
    (folder / "patch/sitecustomize.py").write_text(textwrap.dedent(code))
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "patch"), os.environ.get("PYTHONPATH", "")])}


def command(*words, status=0, **options):
    done = subprocess.run([VOXMINE, *map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def documented(page):
    """The words of each command that a page shows as a block."""
    lines = re.findall(r"^    voxmine (.*)", (ROOT / page).read_text(), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
