"""Pitch beside Praat and openSMILE: on synthetic speech with a known contour in noise, and on real speech.

usage: pitch.py [--seed N] [FOLDER ...]
"""

import argparse
from pathlib import Path

import numpy as np
import parselmouth
from common import audio_files, load, print_header, print_row, smile

from voxmine.features import extract
from voxmine.harvest.synthesis import Manner, Voice, speak

RATE = 16_000


def ours(samples):
    semitones = extract(samples, RATE, level="lld")["F0semitoneFrom27.5Hz_sma3nz"]
    return semitones.index.to_numpy(), 27.5 * 2 ** (semitones.to_numpy() / 12)


def praat(samples, low=55, high=1000):
    pitch = parselmouth.Sound(samples.astype(float), RATE).to_pitch_ac(0.01, low, pitch_ceiling=high)
    f0 = pitch.selected_array["frequency"]
    return pitch.xs(), np.where(f0 > 0, f0, np.nan)


def opensmile(samples, peer=smile("egemaps", "lld")):  # noqa: B008
    semitones = peer.process_signal(samples, RATE)["F0semitoneFrom27.5Hz_sma3nz"]
    times = semitones.index.get_level_values("start").total_seconds().to_numpy() + 0.03  # a 60 ms frame's centre
    return times, np.where(semitones > 0, 27.5 * 2 ** (semitones.to_numpy() / 12), np.nan)


def at(times, track):
    """A track's nearest frames."""
    own_times, f0 = track
    return f0[np.clip(np.round((times - own_times[0]) / 0.01).astype(int), 0, len(f0) - 1)]


def errors(expected, got):
    """Percent of frames with the wrong voicing, and of those voiced in both that are over 20 % apart."""
    both = ~np.isnan(expected) & ~np.isnan(got)
    voicing, gross = np.isnan(expected) != np.isnan(got), np.abs(got[both] / expected[both] - 1) > 0.2
    return f"{100 * voicing.mean():.1f} / {100 * gross.mean():.2f}"


def noisy(samples, snr, slope, rng):
    spectrum = np.fft.rfft(rng.standard_normal(len(samples)))
    noise = np.fft.irfft(spectrum / np.maximum(np.fft.rfftfreq(len(samples), 1 / RATE), 50) ** slope, len(samples))
    return np.clip(samples + noise * samples.std() / noise.std() * 10 ** (-snr / 20), -0.999, 0.999).astype("float32")


def synthetic(seed):
    trackers = {"voxmine": ours, "Praat, 55-1000 Hz": praat, "Praat, 75-600 Hz": lambda x: praat(x, 75, 600)}
    trackers["openSMILE"] = opensmile
    rng = np.random.default_rng(seed)
    voices = [Voice(hz, 1 + 0.4 * np.log2(hz / 100) / 2, rng.uniform(0.02, 0.15)) for hz in np.geomspace(95, 380, 30)]
    spoken = [
        speak(voice, Manner(melody=rng.uniform(0.1, 0.3), effort=rng.uniform(0.6, 2)), 3, rng) for voice in voices
    ]
    times = np.arange(0.055, 2.95, 0.01)
    truth = np.concatenate([utterance.f0[(times * RATE).astype(int)] for utterance in spoken])
    print_header("Voicing / octave errors, %", *trackers)
    for colour, slope in (("White", 0), ("Pink", 0.5)):
        for snr in (20, 10, 5, 0):
            clips = [noisy(utterance.samples, snr, slope, rng) for utterance in spoken]
            tracks = (np.concatenate([at(times, track(clip)) for clip in clips]) for track in trackers.values())
            print_row(f"{colour} noise, {snr} dB", *(errors(truth, got) for got in tracks))


def real(folders):
    print_header("Voicing / pitch disagreement, %", "Praat, 55-1000 Hz", "Praat, 75-600 Hz")
    for folder in folders:
        clips = [load(path) for path in audio_files(folder, 300)]
        mine, cells = [ours(clip) for clip in clips], []
        for limits in ((55, 1000), (75, 600)):
            theirs = [praat(clip, *limits) for clip in clips]
            got = [at(times, track) for (times, _), track in zip(theirs, mine, strict=True)]
            cells.append(errors(np.concatenate([f0 for _, f0 in theirs]), np.concatenate(got)))
        print_row(folder.name, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    synthetic(args.seed)
    print()
    real(args.folders)
