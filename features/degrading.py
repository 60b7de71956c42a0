"""What real life does to speech: noise, rooms, codecs, the telephone, and a shifted pitch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import soxr

from ..corpus.audio import RATE
from ..corpus.codecs import CODECS, at_tempo, fitted, through_codec
from ..corpus.errors import VoxmineError, unknown
from .noises import Noise, synthetic_noise
from .shorttime import HERTZ, as_loud_as, sound_from, spectra_of, transformed


def with_noise(samples: np.ndarray, decibels: float, rng: np.random.Generator, noise: Noise) -> np.ndarray:
    """The ratio is of the mean powers over the whole clip, pauses included."""
    return samples + as_loud_as(noise(len(samples), rng), samples) * np.float32(10 ** (-decibels / 20))


def in_room(samples: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Polack's model: the direct sound, then noise that falls by 60 dB in so many `seconds`, and sooner in the treble.

    At half a second, the room is as loud as the direct sound.
    """
    tail = spectra_of(rng.standard_normal(length := int(seconds * RATE) + 2))
    decay = np.outer(np.linspace(0, 1, len(tail)), 1 + HERTZ / 8000)
    response = sound_from(tail * 10 ** (-3 * decay), length)
    response *= np.sqrt(2 * seconds / (response @ response))
    response[0] = 1
    size = 2 ** (len(samples) + length).bit_length()
    return as_loud_as(np.fft.irfft(transformed(samples, size) * transformed(response, size))[: len(samples)], samples)


def by_telephone(samples: np.ndarray, bits: float) -> np.ndarray:
    """G.711: the band from 300 to 3,400 Hz, 8,000 samples a second, and so many `bits` on the µ-law's scale."""
    passed = np.interp(HERTZ, [200, 300, 3400, 3600], [0, 1, 1, 0]).astype(np.float32)
    narrow = soxr.resample(sound_from(spectra_of(samples) * passed, len(samples)), RATE, 8000)
    peak, steps = np.abs(narrow).max(initial=0) or 1, 2 ** (bits - 1)
    coded = np.round(np.log1p(255 * np.abs(narrow) / peak) / np.log(256) * steps) / steps
    decoded = (np.sign(narrow) * peak * (256**coded - 1) / 255).astype(np.float32)
    return fitted(soxr.resample(decoded, 8000, RATE), len(samples))


def shifted(samples: np.ndarray, semitones: float, stretch: Callable[..., np.ndarray] = at_tempo) -> np.ndarray:
    """Pitch and formants alike, at the same pace."""
    factor = 2 ** (semitones / 12)
    return fitted(soxr.resample(stretch(samples, 1 / factor), RATE * factor, RATE), len(samples))


@dataclass(frozen=True)
class Kind:
    """`apply(samples, level, rng, noise)`. The `usual` level is taken where none is given."""

    unit: str
    levels: tuple[float, float]
    usual: float
    apply: Callable[[np.ndarray, float, np.random.Generator, Noise], np.ndarray]


KINDS = {
    "noise": Kind("dB of signal to noise", (-30, 80), 10, with_noise),
    "reverb": Kind("seconds of reverberation", (0.05, 10), 0.5, lambda x, level, rng, _: in_room(x, level, rng)),
    "codec": Kind("kbit/s of Opus", CODECS["opus"][2], 8, lambda x, level, *_: through_codec(x, "opus", level)),
    "mp3": Kind("kbit/s of MP3", CODECS["mp3"][2], 16, lambda x, level, *_: through_codec(x, "mp3", level)),
    "telephone": Kind("bits a sample", (2, 16), 8, lambda x, level, *_: by_telephone(x, level)),
    "pitch": Kind("semitones", (-12, 12), 3, lambda x, level, *_: shifted(x, level)),
}


@dataclass(frozen=True)
class Degradation:
    """One of the `KINDS` at a level."""

    kind: str
    level: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown("degradation", self.kind, KINDS)
        if not (kind := KINDS[self.kind]).levels[0] <= self.level <= kind.levels[1]:
            raise VoxmineError(f"{self} is out of range. Give {kind.levels[0]:g} to {kind.levels[1]:g} {kind.unit}.")

    def __str__(self) -> str:
        return f"{self.kind}:{self.level:g}"

    def __call__(self, samples: np.ndarray, rng: np.random.Generator, noise: Noise = synthetic_noise) -> np.ndarray:
        """`samples` are finite, at 16 kHz. As many come back."""
        return KINDS[self.kind].apply(samples.astype(np.float32), self.level, rng, noise).astype(np.float32)


def degradations(text: str) -> list[Degradation]:
    """From `KIND`, `KIND:LEVEL` or `KIND:LEVEL,LEVEL`."""
    name, colon, levels = (part.strip() for part in text.lower().partition(":"))
    if name not in KINDS:
        raise unknown("degradation", name, KINDS)
    try:
        numbers = [float(level) for level in levels.split(",")] if colon else [KINDS[name].usual]
    except ValueError:
        example = f"{name}:{KINDS[name].usual:g}"
        raise VoxmineError(f"{text!r} cannot be read. Give {KINDS[name].unit} as a number, as in {example}.") from None
    return [Degradation(name, number) for number in numbers]


def roughened(samples: np.ndarray, rng: np.random.Generator, noise: Noise = synthetic_noise) -> np.ndarray:
    """A copy to learn from: noise, perhaps in a room, perhaps through a channel. The pitch, which tells much, stays."""
    if rng.random() < 0.25:
        samples = in_room(samples, rng.uniform(0.15, 0.9), rng)
    samples = with_noise(samples, rng.uniform(3, 25), rng, noise)
    if (channel := rng.random()) < 0.1:
        return by_telephone(samples, 8)
    return through_codec(samples, "opus", rng.uniform(6, 16)) if channel < 0.2 else samples
