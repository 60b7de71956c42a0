"""How whole commands grow with the corpus and with the workers, and what the scheduler and the store cost.

usage: cluster.py growth FOLDER --hours 10 100 | --files 20000 200000 [--keep FOLDER]
       cluster.py workers FOLDER [--hours 5]
       cluster.py scheduler

The audio is FOLDER's, each piece at a random speed so that few are reposts: WAV files of ten minutes, or of one second.
"""

import argparse
import contextlib
import functools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import VOXMINE, audio_files, load, print_header, print_row, seconds, voxmine

# isort: split
import numpy as np
import pandas as pd
import psutil
import soundfile

RATE = 16_000
STOCK = 600  # utterances


@functools.cache
def stock(folder):
    return [load(path) for path in audio_files(folder, STOCK)]


def write(folder, length, path):
    rng, parts = np.random.default_rng([length, int(path.stem)]), []
    while sum(map(len, parts)) < length * RATE:
        said = stock(folder)[rng.integers(len(stock(folder)))]
        times = np.arange(len(said) // 4 * (length == 1), len(said), rng.uniform(0.8, 1.25))[: length * RATE]
        wobble = 300 * np.sin(times / rng.uniform(2000, 6000) + rng.uniform(0, 7))
        parts.append(np.interp(times + wobble, np.arange(len(said)), said))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(parts)[: length * RATE], RATE)


def table_of(folder, scratch, count, length):
    """Twenty files share a speaker. The oracle's classes are made up."""
    paths = [scratch / f"audio{length}/{number // 1000}/{number}.wav" for number in range(count)]
    with ProcessPoolExecutor() as pool:
        missing = [path for path in paths if not path.exists()]
        list(pool.map(functools.partial(write, folder, length), missing, chunksize=max(600 // length, 1)))
    rows = pd.DataFrame({"file": paths, "speaker": np.arange(count) // 20, "mood": np.resize(list("abc"), count)})
    rows[["file", "speaker"][: 1 + (length == 1)]].to_csv(table := scratch / f"{count}x{length}.csv", index=False)
    rows[["file", "mood"]].to_csv(table.with_suffix(".truth.csv"), index=False)
    return table


@contextlib.contextmanager
def cluster(scratch, workers=2):
    """Processes of their own, so that each one's memory is known. Gives the address, and the processes."""
    (file := scratch / "scheduler.json").unlink(missing_ok=True)
    words = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"
    roles = [("scheduler", "--port=0")] + [("worker", "--nthreads=1", "--no-nanny", "--memory-limit=0")] * workers
    started = [psutil.Popen([sys.executable, "-m", "dask", *r, *words], stderr=subprocess.DEVNULL) for r in roles]
    try:
        time.sleep(6)
        yield json.loads(file.read_text())["address"], started
    finally:
        for process in started:
            process.kill()


def measured(processes, *words):
    """A command's seconds, and the peak megabytes of it, of the scheduler and of a worker."""
    start = time.perf_counter()
    job = psutil.Popen([VOXMINE, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peaks = np.zeros(1 + len(processes))
    while job.poll() is None:
        with contextlib.suppress(psutil.Error):
            peaks = np.maximum(peaks, [process.memory_info().rss / 1e6 for process in (job, *processes)])
        time.sleep(0.05)
    assert job.returncode == 0, words
    return np.array([time.perf_counter() - start, *peaks[:2], peaks[2:].max()])


def growth(args, scratch):
    print_header("Audio", "Command", "Seconds", "Driver, MB", "Scheduler, MB", "Worker, MB")
    sizes = [(f"{n} h", 6 * n, 600) for n in args.hours or ()] + [(f"{n:,} files", n, 1) for n in args.files or ()]
    for name, count, length in sizes:
        table, corpus, rows = table_of(args.folder, scratch, count, length), scratch / f"corpus{count}x{length}", []
        shutil.rmtree(corpus, ignore_errors=True)
        commands = {
            "harvest": [table],
            "extract": [],
            "codebook": [],
            "grow": ["--attribute=mood:clip:class", "--oracle", table.with_suffix(".truth.csv")],
            "export": [corpus / "export", "--set=egemaps", "--no-audio"],
        }
        with cluster(scratch) as (address, processes):
            for command, words in commands.items():
                rows.append(measured(processes, command, corpus, *words, "--scheduler", address))
                print_row(name, command, *(f"{value:.0f}" for value in rows[-1]))
        print_row(name, "all", *(f"{value:.0f}" for value in (sum(rows)[0], *np.max(rows, axis=0)[1:])))
        hours, tables = count * length / 3600, sorted((corpus / "tables").iterdir())
        stored = {table.name: sum(path.stat().st_size for path in table.rglob("*.parquet")) for table in tables}
        print("MB an hour:", {name: round(size / 1e6 / hours, 2) for name, size in stored.items()})


def workers(args, scratch):
    table, times = table_of(args.folder, scratch, 6 * (args.hours or [5])[0], 600), {1: [], 2: []}
    for count in [*times] * 2:
        shutil.rmtree(corpus := scratch / "corpus", ignore_errors=True)
        voxmine("harvest", corpus, table)
        times[count].append(seconds(voxmine, "extract", corpus, "--workers", count))
    one, two = (min(each) for each in times.values())
    print_header("One worker, s", "Two workers, s", "Ratio")
    print_row(f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


def scheduler(args, scratch, tasks=5000):
    from voxmine.cluster import DaskEngine
    from voxmine.stages.engine import Job, run_job

    with cluster(scratch) as (address, processes), DaskEngine(scheduler=address) as engine:
        for count in (100, tasks):
            watched = processes[0], psutil.Process()
            before = [sum(process.cpu_times()[:2]) for process in watched]
            list(run_job(engine, Job("nothing", count, "tasks", count), len, range(count), alone=True))
        spent = [sum(process.cpu_times()[:2]) - start for process, start in zip(watched, before, strict=True)]
    print_header("Scheduler, CPU ms a task", "Driver, CPU ms a task")
    print_row(*(f"{1000 * each / tasks:.2f}" for each in spent))


if __name__ == "__main__":
    parser, parts = argparse.ArgumentParser(), {f.__name__: f for f in (growth, workers, scheduler)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--hours", type=int, nargs="+")
    parser.add_argument("--files", type=int, nargs="+")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the audio for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        parts[options.part](options, (options.keep or Path(temporary)).resolve())
