"""`demo`: the main job, on voices that are synthesised on the spot."""

import csv
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from ..harvest.synthesis import Manner, Voice, speak
from ..learning.consensus import MODEL
from .curves import CURVE, REPORT
from .engine import Engine
from .evidence import Evidence
from .running import Run, run

log = logging.getLogger(__name__)

SPEAKERS, CLIPS_EACH, BUDGET = 16, 16, 60
VOICES = {"male": Voice(110, 1.0), "female": Voice(200, 1.17)}
MANNERS = {
    "neutral": Manner(),
    "sad": Manner(pitch=0.92, pace=0.8, melody=0.1, effort=0.65),
    "happy": Manner(pitch=1.25, pace=1.1, melody=0.33, effort=1.4),
    "angry": Manner(pitch=1.15, pace=1.25, melody=0.22, effort=2.3),
}


@dataclass(frozen=True)
class Demo:
    """`right` is, for each attribute, the share of the model's labels that match how the voices were made."""

    folder: Path
    run: Run
    right: dict[str, float]

    def __str__(self) -> str:
        shares = ", ".join(f"{name} {100 * share:.0f} %" for name, share in self.right.items())
        return (
            f"{self.run}\n\nThe voices are synthetic, and a table of how they were made stood in for people.\n"
            f"Model labels that match that table: {shares}. Real speech is harder.\n\n"
            f"  the audio           {self.folder / 'voices'}\n"
            f"  the data set        {self.folder / 'export' / 'data'}\n"
            f"  its card            {self.folder / 'export' / 'README.md'}\n"
            f"  the learning curve  {self.folder / CURVE}\n"
            f"  the report          {self.folder / REPORT}"
        )


def demo(corpus: Location = "demo-corpus", *, engine: Engine | None = None) -> Demo:
    with writing(corpus, create=True) as opened:
        folder = Path(opened.store.root) / "voices"
        if not opened.store.local or any(s.location != str(folder / "files.csv") for s in opened.settings.sources):
            raise VoxmineError(f"{opened} is remote or has sources of its own. Give the demo a new local folder.")
        log.info("Synthesising %d clips by %d made-up voices; no real speech is used", SPEAKERS * CLIPS_EACH, SPEAKERS)
        truth = synthesise(folder, SPEAKERS, CLIPS_EACH)
    options = {"attributes": ["emotion", "gender"], "oracle": folder / "truth.csv", "budget": BUDGET}
    result, right = run(corpus, folder / "files.csv", engine=engine, **options), {}
    with Catalogue(Corpus(corpus)) as catalogue:
        names = [name for (name,) in catalogue.rows("SELECT source FROM clips ORDER BY number")]
        for attribute in catalogue.corpus.settings.attributes:
            labels = Evidence(catalogue, attribute).grown().labels
            if len(guessed := np.flatnonzero(labels.origins == MODEL)):
                right[attribute.name] = float(
                    np.mean([labels.values[i] == truth[names[i]][attribute.name] for i in guessed])
                )
    return Demo(folder.parent, result, right)


def synthesise(folder: Path, speakers: int, clips_each: int, seed: int = 0) -> dict[str, dict[str, str]]:
    """Write FLAC files, `files.csv` (file, speaker) and `truth.csv` (file, emotion, gender). Returns the rows."""
    rng, rows = np.random.default_rng(seed), {}
    folder.mkdir(parents=True, exist_ok=True)
    for speaker in range(speakers):
        gender = list(VOICES)[speaker % len(VOICES)]
        voice = Voice(
            VOICES[gender].pitch * rng.lognormal(0, 0.12),
            VOICES[gender].tract * rng.lognormal(0, 0.03),
            rng.uniform(0.02, 0.1),
        )
        for clip in range(clips_each):
            emotion, name = list(MANNERS)[clip % len(MANNERS)], f"{speaker:02d}-{clip:02d}.flac"
            manner = Manner(*np.array([*vars(MANNERS[emotion]).values()]) * rng.lognormal(0, [0.05, 0.08, 0.2, 0.2]))
            soundfile.write(
                folder / name, np.clip(speak(voice, manner, rng.uniform(1.6, 2.8), rng).samples, -1, 1), RATE
            )
            rows[name] = {"file": name, "speaker": f"{speaker:02d}", "emotion": emotion, "gender": gender}
    for table, columns in (("files.csv", ["file", "speaker"]), ("truth.csv", ["file", "emotion", "gender"])):
        with (folder / table).open("w", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows.values())
    return rows
