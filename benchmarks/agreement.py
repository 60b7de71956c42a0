"""How each descriptor correlates with its namesake in openSMILE on real speech, and both with Praat's.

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
VOICED_ONLY = r"nz$|^F0|^jitter|^shimmer|^logHNR"
SHIFTS = range(4)  # frames; openSMILE dates a frame by its start, and its frames have several lengths


def frames(clips, name):
    """Ours and theirs, with NaN where theirs are unvoiced, and a gap between clips."""
    peer, ours, theirs = smile(name, "lld"), [], []
    for clip in clips:
        mine = extract(clip, RATE, features=name, level="lld").reset_index(drop=True)
        other = peer.process_signal(clip, RATE).reset_index(drop=True)[:-1].reindex(mine.index)
        other.loc[other.filter(regex="^F0").iloc[:, 0] <= 0, other.filter(regex=VOICED_ONLY).columns] = np.nan
        ours.append(mine)
        theirs.append(other)
    return pd.concat(ours, ignore_index=True), pd.concat(theirs, ignore_index=True)


def correlation(mine, other, method="pearson"):
    """At the shift that suits them best. Our centres lie half a hop off theirs."""
    between = (mine + mine.shift(-1)) / 2
    return f"{max(between.shift(-shift).corr(other, method) for shift in SHIFTS):.2f}"


def praat(clip):
    sound, times = parselmouth.Sound(clip.astype(float), RATE), 0.005 + 0.01 * np.arange(len(clip) // 160)
    formants, harmonicity = sound.to_formant_burg(0.01), sound.to_harmonicity_cc(0.01)
    columns = {f"F{n}frequency_sma3nz": [formants.get_value_at_time(n, time) for time in times] for n in (1, 2, 3)}
    columns |= {f"F{n}bandwidth_sma3nz": [formants.get_bandwidth_at_time(n, time) for time in times] for n in (1, 2, 3)}
    ratios = np.interp(times, harmonicity.xs(), np.where(harmonicity.values[0] > -200, harmonicity.values[0], np.nan))
    return pd.DataFrame(columns | {"HNRdBACF_sma3nz": ratios}).rolling(3, center=True).mean()


if __name__ == "__main__":
    speech = [load(path) for folder in sys.argv[1:] for path in audio_files(folder, 60)]
    for features in ("compare", "egemaps"):
        ours, theirs = frames(speech, features)
        print_header(f"`{features}`", "r", "rank r")
        for column in ours:
            print_row(f"`{column}`", *(correlation(ours[column], theirs[column], m) for m in ("pearson", "spearman")))
        print()
    print_header("r with Praat", "voxmine", "openSMILE")
    for column, values in pd.concat(map(praat, speech), ignore_index=True).items():
        print_row(f"`{column}`", f"{ours[column].corr(values):.2f}", correlation(values, theirs[column]))
