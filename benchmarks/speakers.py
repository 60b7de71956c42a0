"""Telling speakers apart in conversations spliced from utterances: purity, clusters, marks, confidence and cost.

usage: speakers.py TABLE ... [--condition NAME]... [--conversations N] [--minutes M] [--seed N] [--model ONNX]

A table has the columns file and speaker; a folder stands for its labels.csv. A conversation has two to four speakers
with three to six turns each, or goes on for `--minutes`; a turn is one to three utterances. Purity is the share of
the speech in the clips that is its cluster's main speaker's, where overlapping speakers each have half of the time.
"""

import argparse
import functools
import io
import itertools
import time
from pathlib import Path

from common import load, print_header, print_row

# isort: split
import numpy as np
import pandas as pd
import soundfile

from voxmine.features.cutting import find_clips
from voxmine.features.embedding import Embedder
from voxmine.features.speakers import find_speakers
from voxmine.features.speech import Detector, fetch_detector

RATE, HOP = 16_000, 160
CONDITIONS = ("pauses", "no pause", "overlap", "pauses, MP3", "pauses, noise", "monologue", "monologue, no pause")
MIXED = 0.1  # of a clip's speech has another voice in it


def extent(samples):
    """From the first to the last 10 ms that is within 30 dB of the loudest."""
    power = np.square(samples[: len(samples) // HOP * HOP].reshape(-1, HOP)).mean(axis=1)
    loud = np.flatnonzero(power > power.max() / 1000)
    return HOP * loud[0], HOP * (loud[-1] + 1)


def script(speakers, condition, minutes, rng):
    """Utterances as (speaker's number, samples). One is used again only when its speaker has no others left."""
    count = 1 if "monologue" in condition else rng.integers(2, 5)
    chosen = [speakers[i] for i in rng.choice(len(speakers), count, replace=False)]
    stocks = [itertools.cycle([each[i] for i in rng.permutation(len(each))]) for each in chosen]
    who = None
    for turn in itertools.count() if minutes else range(max(count, 2) * rng.integers(3, 7)):
        who = turn if turn < count else (who + rng.integers(1, max(count, 2))) % count
        yield from ((who, utterance()) for utterance in itertools.islice(stocks[who], rng.integers(1, 4)))


def splice(speakers, condition, minutes, rng):
    """Samples, and who speaks [10 ms, speaker]. Pauses add 0.2 to 1 s to an utterance's own; overlap is 0.3 to 1 s."""
    placed, end = [], 0
    for who, samples in script(speakers, condition, minutes, rng):
        first, last = extent(samples)
        if "no pause" in condition or condition == "overlap":
            samples, first, last, start = samples[first:last], 0, last - first, end
            if condition == "overlap" and placed and placed[-1][0] != who:
                start -= min(int(rng.uniform(0.3, 1) * RATE), len(samples) // 2, len(placed[-1][2]) // 2)
        else:
            start = end + int(rng.uniform(0.2, 1) * RATE)
        placed.append((who, start, samples, first, last))
        end = start + len(samples)
        if minutes and end > minutes * 60 * RATE:
            break
    mix, talking = np.zeros(end, np.float32), np.zeros((end // HOP + 1, 1 + max(row[0] for row in placed)), bool)
    for who, start, samples, first, last in placed:
        mix[start : start + len(samples)] += samples
        talking[(start + first) // HOP : (start + last) // HOP, who] = True
    if "noise" in condition:  # white, 20 dB under the whole
        mix += 0.1 * mix.std() * rng.standard_normal(end, np.float32)
    if "MP3" in condition:
        file = io.BytesIO()
        soundfile.write(file, mix.clip(-1, 1), RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.85)
        mix = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0][-end:]
    return mix, talking


def score(turns, spans, talking):
    """A conversation's figures, and a row for each clip: confidence, right, marked, mixed."""
    shares = talking / np.maximum(talking.sum(axis=1, keepdims=True), 1)
    places, voices = [slice(turn.start // HOP, turn.end // HOP) for turn in turns], [turn.voice for turn in turns]
    spoken = np.array([shares[place].sum(axis=0) for place in places]) + 1e-9
    alone = np.array([(shares[place] == 1).sum(axis=0).max() for place in places])
    clusters = np.eye(max(voices) + 1)[voices].T @ spoken
    marked = np.array([turn.several for turn in turns])
    right = spoken.argmax(axis=1) == clusters.argmax(axis=1)[voices]
    starts = {turn.start for turn in turns}
    figures = {
        "Purity, %": 100 * clusters.max(axis=1).sum() / clusters.sum(),
        "Clusters weighed alike, %": 100 * np.mean(clusters.max(axis=1) / clusters.sum(axis=1)),
        "Clusters a speaker": len(clusters) / talking.shape[1],
        "At most two, %": 100 * (len(clusters) <= 2 * talking.shape[1]),
        "Spans cut, %": 100 * np.mean([any(start < cut < end for cut in starts) for start, end in spans]),
    }
    mixed = alone < (1 - MIXED) * spoken.sum(axis=1) - 1
    return figures, np.column_stack([[turn.confidence for turn in turns], right, marked, mixed])


def percent(flags):
    return f"{100 * flags.mean():.1f}" if len(flags) else ""


def speakers_of(table):
    rows, cached = pd.read_csv(table, dtype=str), functools.lru_cache(maxsize=500)(load)
    groups = rows.groupby("speaker").file
    return [[functools.partial(cached, table.parent / name) for name in names] for _, names in groups]


def main(args):
    detector, embedder = Detector(fetch_detector().read_bytes()), args.model and Embedder(args.model.read_bytes())
    judged = {}
    for table in (path / "labels.csv" if path.is_dir() else path for path in args.tables):
        speakers, name = speakers_of(table), table.parent.name
        for condition in args.condition or CONDITIONS:
            rng, results, spent, heard = np.random.default_rng(args.seed), [], 0, 0
            for _ in range(args.conversations):
                samples, talking = splice(speakers, condition, args.minutes, rng)
                spans = find_clips(samples, detector, keep_short_whole=False)
                start = time.process_time()
                turns = find_speakers(samples, spans, cut=True, embedder=embedder)
                spent, heard = spent + time.process_time() - start, heard + len(samples) / RATE
                results.append(score(turns, spans, talking))
            means, clips = pd.DataFrame(row for row, _ in results).mean(), np.vstack([rows for _, rows in results])
            marked, mixed = clips[:, 2:].T.astype(bool)
            if not judged:
                marks = ("Clips mixed, %", "Mixed ones marked, %", "Others marked, %")
                print_header("Speech from", "Condition", *means.index, *marks, "CPU ms a second")
            cells = [f"{value:.{1 if '%' in key else 2}f}" for key, value in means.items()]
            cells += map(percent, (mixed, marked[mixed], marked[~mixed]))
            print_row(name, condition, *cells, f"{1000 * spent / heard:.2f}")
            judged.setdefault(name, []).extend([] if "monologue" in condition else clips[~marked, :2])
    reliability(judged)


def reliability(judged):
    edges = (0, 0.6, 0.8, 0.9, 0.95, 0.98, 1)
    print()
    print_header("Unmarked clips: said / right, % (count)", *(f"{a} to {b}" for a, b in itertools.pairwise(edges)))
    for name, rows in judged.items():
        said, right = np.reshape(rows, (-1, 2)).T
        bins = (np.digitize(said, edges[1:-1]) == i for i in range(len(edges) - 1))
        print_row(name, *(f"{percent(said[i])} / {percent(right[i])} ({i.sum()})" if i.any() else "" for i in bins))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--condition", action="append", choices=CONDITIONS)
    parser.add_argument("--conversations", type=int, default=40)
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path)
    main(parser.parse_args())
