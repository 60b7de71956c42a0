"""Every command and public function, on a small input and on a large one.

    python benchmarks/timings.py TABLE [--times 10]

TABLE has `file`, `speaker` and `emotion`. The small input is a tenth of it. The large one is so many copies of it, each
at another speed and as other speakers.
"""

import argparse
import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import VOXMINE, at_other_speeds, load, print_header, print_row, seconds, voxmine

COMMANDS = """
harvest c files.csv
extract c
codebook c
grow c --attribute emotion --oracle truth.csv --budget 100
certify c --attribute emotion --precision 0.6 --oracle truth.csv --budget 20
export c out --set egemaps
export c out.csv --set egemaps --format csv --no-audio
report c
run c
run c
status c
raters c
discover c
predict c files.csv -o predicted.csv
grow c --oracle= --budget 400
labels questions c -o questions.csv
annotate c --attribute emotion
labels import c truth.csv
evaluate c
evaluate c --degrade noise:10
grow c
models history c
models rollback c
tune c --dry-run
evolve c --dry-run --time 40s
screen c
forget c --speaker 0-03
features files.csv -o features.parquet
features files.csv --level lld -o frames.parquet
bags frames.parquet -o bags.parquet
plot 0-0.flac -o plot.png
submit c --print
models fetch
"""


def until_serving(*words: str) -> None:
    with subprocess.Popen([VOXMINE, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout.readline().startswith("http")
        server.terminate()


def functions(rows: pd.DataFrame) -> Iterator[tuple[str, Callable[[], object]]]:
    from voxmine import features, learning

    clips, table = [load(file) for file in rows.file], pd.read_parquet("features.parquet").iloc[:, 3:].to_numpy()
    frames = [each.iloc[:, 3:].to_numpy() for _, each in pd.read_parquet("frames.parquet").groupby("file", sort=False)]
    features.extract(clips[0], 16_000)
    yield "extract, clip by clip", lambda: [features.extract(clip, 16_000) for clip in clips]
    yield "FeatureExtractor", lambda: features.FeatureExtractor().fit_transform(list(rows.file))
    yield "BagOfWords", lambda: features.BagOfWords().fit_transform(frames)
    inputs = dict.fromkeys(("SVM", "KNN", "Bayes", "Forest", "MLP", "SingleTarget", "ChainEnsemble"), table)
    for name, X in (inputs | {"HMM": frames, "LSTM": frames, "EndToEnd": clips}).items():
        y = (
            rows[["emotion"]].assign(odd=np.arange(len(rows)) % 2)
            if name in ("SingleTarget", "ChainEnsemble")
            else None
        )
        model, y = getattr(learning, name)(), rows.emotion if y is None else y
        yield name, lambda model=model, X=X, y=y: model.fit(X, y, groups=rows.speaker).predict(X)


def timings(rows: pd.DataFrame, part: str) -> Iterator[tuple[str, float]]:
    rows[["file", "speaker"]].assign(title="take " + rows.index.astype(str).str[-1]).to_csv("files.csv", index=False)
    rows[["file", "emotion"]].to_csv("truth.csv", index=False)
    for line in COMMANDS.strip().splitlines():
        if part != "functions" or line.startswith("features"):
            yield line, seconds(until_serving if line.startswith("annotate") else voxmine, *line.split())
    for name, function in functions(rows) if part != "commands" else ():
        yield name, seconds(function)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--part", choices=["commands", "functions"])
    parser.add_argument("--folder", type=Path, help="keep the audio and the corpora here")
    given = parser.parse_args()
    for times, every in ((1, 10), (given.times, 1)):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (given.folder or Path(scratch)) / str(times)).mkdir(parents=True)
            rows = at_other_speeds(given.table, times, folder)[::every]
            print_header(f"{len(rows):,} clips, {rows.seconds.sum() / 3600:.1f} h", "Seconds")
            with contextlib.chdir(folder):
                for name, taken in timings(rows, given.part):
                    print_row(f"`{name}`", f"{taken:.1f}")


if __name__ == "__main__":
    main()
