"""The conditions under which a clip is heard: degraded, roughened for training, or with its background taken out."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.decode import open_audio
from ..corpus.errors import AudioError, VoxmineError, listed
from ..corpus.recordings import AUDIO_SUFFIXES
from ..corpus.schemas import digest
from ..corpus.store import Location
from ..features.degrading import Degradation, degradations, roughened
from ..features.enhancing import enhanced
from ..features.noises import excerpt, synthetic_noise, without_padding
from ..features.shorttime import changed_span
from ..harvest import listing

log = logging.getLogger(__name__)

MOST_TESTS = 30
MOST_NOISES, NOISE_SECONDS = 200, 20  # recordings of a folder, and of each
_COPIES, _MOST_COPIED = 10, 4500  # of each labelled clip, unless that makes more than so many in all


@dataclass(frozen=True)
class Noises:
    """Recordings as pairs of a path and a hash of their sound. With none, noise is synthetic."""

    recordings: tuple[tuple[str, str], ...] = ()

    @classmethod
    def at(cls, folder: Location | None, *, besides: "Noises | None" = None) -> "Noises":
        """The files of a folder or a glob that hold sound, but none that `besides` has."""
        if not folder:
            return cls()
        files = [each.path for each in listing.files_at(listing.locate(folder))]
        files = sorted((f for f in files if f.suffix.lower() in AUDIO_SUFFIXES), key=lambda f: digest(f.name))
        found, useless = dict[str, str](), []
        for path in files[:MOST_NOISES]:
            try:
                found[hashlib.sha256(_recording.__wrapped__(str(path), "").tobytes()).hexdigest()[:16]] = str(path)
            except AudioError as error:
                useless.append(f"{path.name} ({error.reason})")
        if useless and found:
            log.warning("Left out of the noise: %s", listed(useless))
        if not found:
            raise VoxmineError(f"{folder} holds no noise: {listed(useless) or 'it has no audio file'}. Name another.")
        taken = {mark for _, mark in besides.recordings} if besides else set()
        if not (kept := tuple((path, mark) for mark, path in sorted(found.items()) if mark not in taken)):
            raise VoxmineError(f"All the noise in {folder} is the test's own. Give --augment-noise other recordings.")
        return cls(kept)

    @property
    def key(self) -> str:
        return digest([mark for _, mark in self.recordings])

    def __call__(self, length: int, rng: np.random.Generator) -> np.ndarray:
        if not self.recordings:
            return synthetic_noise(length, rng)
        return excerpt(_recording(*self.recordings[rng.integers(len(self.recordings))]), length, rng)


@functools.lru_cache(maxsize=64)
def _recording(path: str, _mark: str) -> np.ndarray:
    with open_audio(Path(path), until=NOISE_SECONDS) as audio:
        if len(sound := without_padding(audio.samples[: NOISE_SECONDS * RATE])):
            return sound
    raise AudioError(path, "silent", "it has no sound to mix in")


@dataclass(frozen=True)
class Condition:
    """A `degradation`; or a numbered `copy` to learn from, which is roughened at random; or neither.

    `enhance` takes the place of the corpus's setting. The same clip always sounds the same.
    """

    degradation: Degradation | None = None
    copy: int = 0
    noises: Noises = Noises()
    seed: int = 0
    enhance: tuple[str, ...] | None = None

    @property
    def key(self) -> str:
        return digest(str(self.degradation), self.copy, self.noises.key, self.seed, self.enhance)

    @property
    def needs(self) -> list[str]:
        return [path for path, _ in self.noises.recordings[:1]]

    @contextlib.contextmanager
    def heard(self, clip: str, span: Span, enhance: Sequence[str]) -> Iterator[Span]:
        """A clip gets the same noise at each level, and another for each copy."""
        rng, alter = np.random.default_rng([int(clip, 16), self.copy, self.seed]), self.degradation or roughened
        change = functools.partial(alter, rng=rng, noise=self.noises) if self.degradation or self.copy else None
        with (
            changed_span(span, change) as rough,
            enhanced(rough, enhance if self.enhance is None else self.enhance) as out,
        ):
            yield out


def conditions_of(
    degrade: str | Iterable[str], noise: Location | None, augment: bool, augment_noise: Location | None, seed: int
) -> tuple[list[Condition], Noises | None]:
    """From `evaluate`'s options: the tests, and the noise for training copies if there are to be any."""
    asked = dict.fromkeys(
        each for text in ([degrade] if isinstance(degrade, str) else degrade) for each in degradations(text)
    )
    if len(asked) > MOST_TESTS:
        raise VoxmineError(f"--degrade names {len(asked)} conditions. Give at most {MOST_TESTS} at once.")
    if noise and all(each.kind != "noise" for each in asked):
        raise VoxmineError(
            "--noise is mixed into test clips, so give a level too, as in --degrade noise:10. "
            "For noise to learn from, give --augment-noise."
        )
    noises = Noises.at(noise)
    tests = [Condition(each, noises=noises if each.kind == "noise" else Noises(), seed=seed) for each in asked]
    return tests, Noises.at(augment_noise, besides=noises) if augment or augment_noise else None


def training_copies(labelled: int, noises: Noises, seed: int) -> list[Condition]:
    count = int(np.clip(_MOST_COPIED // max(labelled, 1), 1, _COPIES))
    return [Condition(copy=number + 1, noises=noises, seed=seed) for number in range(count)]
