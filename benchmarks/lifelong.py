"""What one per cent more audio costs a finished corpus, against its first run.

    python benchmarks/lifelong.py TABLE [--times 4] [--attribute emotion]

TABLE has `file`, `speaker` and the attribute. Its speech is copied so many times, each at another speed and as other
speakers. The first run asks an oracle for 200 answers. Then come one per cent without labels, and one with.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import at_other_speeds


def timed(*words: object) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "voxmine.app", *map(str, words)], stdout=subprocess.PIPE, check=True)
    print(done.stdout.decode(), file=sys.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--times", type=int, default=4)
    parser.add_argument("--attribute", default="emotion")
    parser.add_argument("--folder", type=Path, help="keep the audio and the corpus here")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.folder or Path(scratch)).mkdir(exist_ok=True)
        rows, corpus, name = (
            at_other_speeds(given.table, given.times, folder),
            folder / "corpus",
            given.attribute.partition(":")[0],
        )
        step = len(rows) // 102
        old, new, labelled = rows[: -2 * step], rows[-2 * step : -step], rows[-step:]
        old[["file", name]].to_csv(folder / "oracle.csv", index=False)
        old[["file", "speaker"]].to_csv(folder / "old.csv", index=False)
        new[["file", "speaker"]].to_csv(folder / "new.csv", index=False)
        labelled[["file", "speaker", name]].to_csv(folder / "labelled.csv", index=False)
        first = timed(
            "run", corpus, folder / "old.csv", "--attribute", given.attribute, "--oracle", folder / "oracle.csv"
        )
        print(f"{old.seconds.sum() / 3600:.1f} h in {len(old):,} files: {first:.1f} s")
        for title, words in (("1 % more", ["new.csv"]), ("1 % more with labels", ["labelled.csv"]), ("nothing", [])):
            seconds = timed("run", corpus, *(folder / word for word in words))
            print(f"{title}: {seconds:.1f} s, {100 * seconds / first:.1f} %")


if __name__ == "__main__":
    main()
