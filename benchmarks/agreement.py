"""How each descriptor correlates with its namesake in openSMILE on real speech, and formants and HNR with Praat's.

usage: agreement.py FOLDER [FOLDER ...]

Pearson's r over the frames of 60 clips a folder, where both give a value. openSMILE's output is not kept.
"""

import sys

from common import audio_files, load, print_header, print_row, smile

# isort: split
import numpy as np
import pandas as pd
import parselmouth

from voxmine.features import extract

RATE = 16_000
LONG_FRAMES = ("F0", "voicing", "jitter", "shimmer", "HNR", "logHNR", "logRel", "F1amp", "F2amp", "F3amp", "pcm_zcr")


def pairs(clips, name):
    """Ours and theirs, at the centres of their frames: 20 ms long, or 60 ms for the descriptors of the voice."""
    peer, ours, theirs = smile(name, "lld"), [], []
    for clip in clips:
        mine, other = extract(clip, RATE, features=name, level="lld"), peer.process_signal(clip, RATE)[:-1]
        between = (mine + mine.shift(-1)) / 2  # our centres lie half a hop off theirs
        shifted = {c: between[c].to_numpy()[2 if c.startswith(LONG_FRAMES) else 0 :][: len(other)] for c in mine}
        ours.append(pd.DataFrame(shifted))
        voiced = other.filter(regex="^F0").iloc[:, 0] > 0
        theirs.append(other.apply(lambda c, v=voiced: c.where(v) if mine_is_voiced_only(c.name) else c))
    return pd.concat(ours, ignore_index=True), pd.concat(theirs, ignore_index=True)


def mine_is_voiced_only(column):
    return column.endswith("nz") or column.startswith(("F0", "jitter", "shimmer", "logHNR"))


def beside_praat(clips):
    ours, theirs = [], []
    for clip in clips:
        mine = extract(clip, RATE, level="lld").filter(regex="F.frequency|HNR").dropna()
        sound = parselmouth.Sound(clip.astype(float), RATE)
        formants, harmonicity = sound.to_formant_burg(0.01), sound.to_harmonicity_ac(0.01)
        rows = [[harmonicity.get_value(t), *(formants.get_value_at_time(n, t) for n in (1, 2, 3))] for t in mine.index]
        ours.append(mine)
        theirs.append(pd.DataFrame(rows, columns=mine.columns).where(lambda table: table > -20))
    return pd.concat(ours, ignore_index=True).corrwith(pd.concat(theirs, ignore_index=True))


if __name__ == "__main__":
    speech = [load(path) for folder in sys.argv[1:] for path in audio_files(folder, 60)]
    for features in ("egemaps", "compare"):
        mine, other = pairs(speech, features)
        print_header(f"`{features}`", "r", "rank r")
        for column in mine:
            print_row(
                f"`{column}`",
                *(f"{mine[column].corr(other[column], method):.2f}" for method in ("pearson", "spearman")),
            )
        print()
    print("With Praat:", {name: float(np.round(r, 2)) for name, r in beside_praat(speech).items()})
