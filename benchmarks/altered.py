"""`screen` against synthesisers that it never learns from: eSpeak NG, and three of Piper's neural voices.

    python benchmarks/altered.py TEXTS TABLE...

TEXTS is a table with a `text` column. Each TABLE has `file` and `speaker`; two thirds of its speakers make a corpus,
and the others are the real speech of the test. It needs the program espeak-ng, and fetches Piper's voices.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import soundfile
from common import audio_files, load, print_header, print_row, voxmine
from huggingface_hub import hf_hub_download

from voxmine.corpus.corpus import Corpus
from voxmine.features.degrading import roughened
from voxmine.features.forging import FORGERIES, forged
from voxmine.learning.metrics import equal_error_rate
from voxmine.stages.screening import screener

PIPER = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")


def espeak(*words: str) -> str:
    return subprocess.run(["espeak-ng", *words], capture_output=True, text=True, check=True).stdout


def piper(voice: str, texts: list[str], folder: Path) -> None:
    name = f"en/{voice.replace('-', '/')}/{voice}.onnx"
    about = json.loads(Path(hf_hub_download("rhasspy/piper-voices", name + ".json")).read_text())
    session, ids = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", name)), about["phoneme_id_map"]
    for number, text in enumerate(texts):
        sounds = " ".join(espeak("-q", "--ipa", "-v", about["espeak"]["voice"], "--", text).split())
        tokens = [token for sound in f"^{sounds}." if sound in ids for token in ids[sound] + ids["_"]] + ids["$"]
        inputs = {"input": [tokens], "input_lengths": [len(tokens)], "scales": np.float32([0.667, 1, 0.8])}
        soundfile.write(folder / f"{number}.wav", session.run(None, inputs)[0].ravel(), about["audio"]["sample_rate"])


def synthesise(texts: list[str], out: Path) -> None:
    for voice in ("espeak", *PIPER):
        (folder := out / voice).mkdir()
        if voice in PIPER:
            piper(voice, texts, folder)
        for number, text in enumerate(texts if voice not in PIPER else ()):
            espeak("-v", f"en+{'mf'[number % 2]}{1 + number // 2 % 4}", "-w", str(folder / f"{number}.wav"), "--", text)


def rates(table: Path, scratch: Path) -> list[float]:
    rows, corpus, rng = pd.read_csv(table, dtype=str), scratch / table.parent.name, np.random.default_rng(0)
    rows, unseen = rows.assign(file=table.parent.absolute() / rows.file), pd.factorize(rows.speaker)[0] % 3 == 1
    rows[~unseen][["file", "speaker"]].to_csv(source := scratch / f"{corpus.name}.csv", index=False)
    voxmine("harvest", corpus, source)
    voxmine("extract", corpus, "--no-descriptors")
    voxmine("screen", corpus)
    score = screener(Corpus(corpus))

    def scores(clips: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([score(clip) for clip in clips])

    clips = [load(file) for file in rows.file[unseen].sample(100, random_state=0)]
    own = [forged(clip, kind, rng) for clip, kind in zip(clips, itertools.cycle(FORGERIES))]
    fakes = [own, *(map(load, audio_files(scratch / voice)) for voice in ("espeak", *PIPER))]
    real, rough = scores(clips), [scores(roughened(clip, rng) for clip in each) for each in (clips, own)]
    return [*(equal_error_rate(real, scores(each)) for each in fakes), equal_error_rate(*rough)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts")
    parser.add_argument("tables", type=Path, nargs="+")
    given = parser.parse_args()
    texts = pd.read_csv(given.texts).text.drop_duplicates().sample(40, random_state=0).str.lower().tolist()
    with tempfile.TemporaryDirectory() as scratch:
        synthesise(texts, Path(scratch))
        print_header("Equal error rate, %", "voxmine's copies", "eSpeak NG", *PIPER, "voxmine's copies, all degraded")
        for table in given.tables:
            print_row(table.parent.name, *(f"{100 * rate:.0f}" for rate in rates(table, Path(scratch))))


if __name__ == "__main__":
    main()
