"""Feature extraction beside openSMILE: the same clips, in turn, on one thread; then whole commands.

usage: speed.py FOLDER     (at least three minutes of speech)
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import PEER_SETS, audio_files, load, print_header, print_row, seconds, smile, voxmine

# isort: split
import numpy as np
import soundfile

from voxmine.features import extract

RATE, LENGTHS, ROUNDS = 16_000, (1, 4, 30), 3
SCRIPT = "import opensmile, sys; opensmile.Smile(opensmile.FeatureSet.{}).process_file(sys.argv[1]).{}(sys.argv[2])"


def over(clips, function, **options):
    return seconds(lambda: [function(clip, RATE, **options) for clip in clips])


def in_process(speech):
    print_header("Times openSMILE's speed (times real time)", *(f"{length} s clips" for length in LENGTHS))
    for level in ("functionals", "lld"):
        for name in PEER_SETS:
            peer, cells = smile(name, level).process_signal, []
            over([speech[:RATE]], extract, features=name, level=level), over([speech[:RATE]], peer)
            for length in LENGTHS:
                rounds = speech.reshape(ROUNDS, -1, length * RATE)
                theirs, ours = np.array(
                    [(over(c, peer), over(c, extract, features=name, level=level)) for c in rounds]
                ).T
                cells.append(f"{np.median(theirs / ours):.0f} ({60 / np.median(ours):,.0f})")
            print_row(f"`{name}`, {level}", *cells)


def commands(file, speech, scratch):
    print_header("One short file, whole command, s", "`voxmine features`", "a script with openSMILE")
    for name in ("egemaps", "compare"):
        for kind in ("csv", "parquet"):
            out = scratch / f"out.{kind}"
            script = [sys.executable, "-c", SCRIPT.format(PEER_SETS[name], f"to_{kind}"), file, out]
            pairs = [
                (
                    seconds(voxmine, "features", file, "--set", name, "-o", out),
                    seconds(subprocess.run, script, check=True),
                )
                for _ in range(7)
            ]
            print_row(f"`{name}` to {kind}", *(f"{time:.2f}" for time in np.median(pairs, axis=0)))
    soundfile.write(scratch / "hour.wav", np.tile(speech, 20), RATE)
    (scratch / "many").mkdir()
    for number, clip in enumerate(np.tile(speech, 20).reshape(-1, 4 * RATE)):
        soundfile.write(scratch / "many" / f"{number}.wav", clip, RATE)
    print()
    print_header("One hour of WAV, whole command, s", "1 thread", "2 threads")
    for title, source in (("one file", "hour.wav"), ("900 files", "many")):
        times = (
            min(
                seconds(voxmine, "features", scratch / source, "--threads", n, "-o", scratch / "out.parquet")
                for _ in range(3)
            )
            for n in (1, 2)
        )
        print_row(title, *(f"{time:.2f}" for time in times))
    print(f"\nFirst run, which compiles: {first_run(file, scratch):.0f} s")


def first_run(file, scratch):
    os.environ["VOXMINE_CACHE"] = str(scratch / "cache")
    return seconds(voxmine, "features", file, "-o", scratch / "out.csv")


if __name__ == "__main__":
    files = audio_files(sys.argv[1], 200)
    samples = np.concatenate([load(path) for path in files])[: ROUNDS * 60 * RATE]
    in_process(samples)
    print()
    with tempfile.TemporaryDirectory() as folder:
        commands(files[0], samples, Path(folder))
