"""What the benchmarks share. Import it first: it limits the numerical libraries to one thread."""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

import contextlib  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402
import psutil  # noqa: E402

from voxmine.corpus.decode import open_audio  # noqa: E402

VOXMINE = str(Path(sys.executable).with_name("voxmine"))
PEER_SETS = {"egemaps": "eGeMAPSv02", "gemaps": "GeMAPSv01b", "compare": "ComParE_2016", "is12": "IS12"}


def audio_files(folder, most=None):
    """The audio under a folder, in a random but fixed order."""
    files = sorted(
        path for path in Path(folder).rglob("*") if path.suffix in {".wav", ".flac", ".opus", ".ogg", ".mp3"}
    )
    return [files[i] for i in np.random.default_rng(0).permutation(len(files))[:most]]


def load(path):
    """16 kHz samples within full scale, which openSMILE needs."""
    with open_audio(path) as audio:
        return np.clip(audio.samples[:], -0.9999, 0.9999)


def at_other_speeds(table, times, folder):
    """Write so many copies of a table's speech, each as other speakers, and return their rows."""
    import pandas as pd
    import soundfile
    import soxr

    rows = []
    for number, row in enumerate(pd.read_csv(table, dtype=str).to_dict("records")):
        samples, rate = soundfile.read(table.parent / row["file"], dtype="float32")
        for copy, speed in enumerate(np.linspace(1, 0.8, times)):
            made = soxr.resample(samples, rate * speed, 16_000)
            soundfile.write(folder / (name := f"{copy}-{number}.flac"), np.clip(made, -1, 1), 16_000)
            rows.append(row | {"file": name, "speaker": f"{copy}-{row['speaker']}", "seconds": len(made) / 16_000})
    return pd.DataFrame(rows).sort_values("speaker", kind="stable")


class Labelled:
    """From TABLE:ATTRIBUTE, where the table has the columns file, speaker and that attribute."""

    def __init__(self, text):
        import pandas as pd

        table, name = text.rsplit(":", 1)
        self.title, self.rows = f"{Path(table).parent.name}, {name}", pd.read_csv(table, dtype=str)
        self.files = [Path(table).parent / file for file in self.rows.file]
        self.classes, self.speakers = pd.factorize(self.rows[name])[0], pd.factorize(self.rows.speaker)[0]

    def folds(self, repeats):
        """The test clips of five folds that share no speaker, drawn so many times."""
        dealt = (np.random.default_rng(seed).permutation(self.speakers.max() + 1) % 5 for seed in range(repeats))
        return [folds[self.speakers] == fold for folds in dealt for fold in range(5)]

    def uar(self, features_for, repeats):
        """In per cent, of a linear SVM on `features_for(test)`, with no regard to who speaks."""
        from sklearn.svm import SVC

        from voxmine.learning.metrics import uar
        from voxmine.learning.space import Scale

        true, got = [], []
        for test in self.folds(repeats):
            features = features_for(test)
            scores = Scale.of(features[~test])(features)
            gram = (scores @ scores[~test].T).astype(float) / scores.shape[1]
            svm = SVC(kernel="precomputed", class_weight="balanced").fit(gram[~test], self.classes[~test])
            true, got = [*true, *self.classes[test]], [*got, *svm.predict(gram[test])]
        return 100 * uar(np.array(true), np.array(got))


def smile(name, level="functionals"):
    import opensmile

    levels = {"functionals": opensmile.FeatureLevel.Functionals, "lld": opensmile.FeatureLevel.LowLevelDescriptors}
    return opensmile.Smile(getattr(opensmile.FeatureSet, PEER_SETS[name]), levels[level])


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def voxmine(*words):
    return subprocess.run([VOXMINE, *map(str, words)], check=True, capture_output=True, text=True).stdout


def watched(*words):
    """A command's seconds, and the peak resident megabytes of its own process and of the largest that it started."""
    start, peaks = time.perf_counter(), {}
    job = psutil.Popen([VOXMINE, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while job.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in (job, *job.children(recursive=True)):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss / 1e6)
        time.sleep(0.05)
    assert job.returncode == 0, words
    return time.perf_counter() - start, peaks.pop(job.pid), max(peaks.values(), default=0)
