"""Speech from synthesisers that voxmine never learns from: eSpeak NG, and three of Piper's neural voices.

    python benchmarks/synthesisers.py TABLE OUT

TABLE has a `text` column. OUT gets a folder for each voice. It needs the program espeak-ng, and fetches Piper's voices.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import soundfile
from huggingface_hub import hf_hub_download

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    texts = pd.read_csv(given.table).text.drop_duplicates().sample(40, random_state=0).str.lower().tolist()
    for voice in ("espeak", *PIPER):
        (folder := given.out / voice).mkdir(parents=True, exist_ok=True)
        if voice in PIPER:
            piper(voice, texts, folder)
        for number, text in enumerate(texts if voice not in PIPER else ()):
            espeak("-v", f"en+{'mf'[number % 2]}{1 + number // 2 % 4}", "-w", str(folder / f"{number}.wav"), "--", text)


if __name__ == "__main__":
    main()
