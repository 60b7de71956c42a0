"""What noise reduction, separation and `tune` are worth in a corpus that is noisy throughout.

    python benchmarks/noisy.py NOISE TABLE:ATTRIBUTE...

Each clip gets one of the recordings in NOISE, at 0 to 20 dB. The figure is the UAR of `gp` on unseen speakers.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import Labelled, load, print_header, print_row

from voxmine import stages
from voxmine.features.degrading import with_noise
from voxmine.stages.conditions import Noises


def figures(speech: Labelled, noises: Noises, folder: Path) -> list[str]:
    rng, rows = np.random.default_rng(0), speech.rows[["speaker"]].assign(label=speech.classes)
    rows["file"] = [folder / f"{number}.wav" for number in range(len(rows))]
    for source, file in zip(speech.files, rows.file, strict=True):
        soundfile.write(file, with_noise(load(source), rng.uniform(0, 20), rng, noises), 16_000, "FLOAT")
    rows.to_csv(table := folder / "noisy.csv", index=False)
    stages.harvest(corpus := folder / "corpus", table)
    options = {"attributes": ["label:clip:class"]}

    def uar(**settings: str) -> str:
        stages.extract(corpus, descriptors=False, **settings)
        return f"{100 * stages.evaluate(corpus, model='gp', **options)['label']['uar']:.1f}"

    found = [uar(enhance=method) for method in ("denoise", "separate", "none")]
    for segment in ("auto", "vad"):
        before, tuning = uar(segment=segment, enhance="none"), stages.tune(corpus, **options)
        taken = "; ".join(choice.name for choice in tuning.choices if choice.taken)
        found.append(f"{before} to {uar()} ({taken or 'nothing'})")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("noise")
    parser.add_argument("speech", type=Labelled, nargs="+")
    given = parser.parse_args()
    print_header("UAR, %", "`denoise`", "`separate`", "`none`", "`tune`", "`tune`, with `--segment vad`")
    for speech in given.speech:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(speech.title, *figures(speech, Noises.at(given.noise), Path(scratch)))


if __name__ == "__main__":
    main()
