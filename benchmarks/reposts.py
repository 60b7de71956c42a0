"""Reposts that `extract` finds, and different recordings that it merges.

usage: reposts.py FOLDER [FOLDER ...]

Folders whose labels.csv has no `speaker` are taken for other sounds than speech. The rest give the reposts.
"""

import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

from common import audio_files, load, print_header, print_row

# isort: split
import av
import numpy as np
import pandas as pd
import soundfile
import soxr

from voxmine import stages
from voxmine.corpus import schemas
from voxmine.corpus.audio import RATE
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.recordings import recording_id
from voxmine.features.fingerprints import fingerprint
from voxmine.features.quality import quality

SHORT, LONG, SPLICED = 324, 24, 20  # clips and spliced recordings from each folder, and clips in one of those
FRAME = 160
CODECS = {  # suffix, encoder, sample rate, bit rate
    "MP3 24k": (".mp3", "libmp3lame", 22_050, 24_000),
    "MP3 64k": (".mp3", "libmp3lame", 44_100, 64_000),
    "AAC 24k": (".m4a", "aac", 22_050, 24_000),
    "AAC 32k": (".m4a", "aac", 44_100, 32_000),
    "Opus 24k": (".opus", "libopus", 48_000, 24_000),
    "Vorbis, lowest quality": (".ogg", None, 22_050, None),
}


def repost(stem, samples, codec, rng):
    """Write samples at another level and sample rate, through a lossy codec."""
    suffix, encoder, rate, bit_rate = CODECS[codec]
    path = stem.with_suffix(suffix)
    samples = soxr.resample(samples, RATE, rate) * np.float32(10 ** rng.uniform(-1, -0.05) / np.abs(samples).max())
    if encoder is None:
        with soundfile.SoundFile(path, "w", rate, 1, compression_level=1.0) as file:
            for first in range(0, len(samples), rate):
                file.write(samples[first : first + rate])
        return path
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, rate=rate, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        container.mux(stream.encode(frame) + stream.encode())
    return path


def listing(folder, files):
    pd.DataFrame({"file": files}).to_csv(folder / "files.csv", index=False)
    return folder / "files.csv"


def search(corpus, source):
    """The table of reposts, after `extract` has seen the source."""
    stages.harvest(corpus, source)
    stages.extract(corpus, segment="none", descriptors=False)
    return Corpus(corpus).read("reposts", schemas.REPOSTS).to_pandas()


def short_reposts(files, rng):
    """The kind of each repost, its original, and its pieces: samples, and where the original has them."""
    for number, path in enumerate(files):
        samples, share = load(path), (0, 0.1, 0.25)[number // len(CODECS) % 3]
        first, last = (rng.uniform(share / 2, share, 2) * len(samples)).astype(int)
        yield f"Clips, up to {share:.0%} off either end", path, [(samples[first : len(samples) - last], first)]


def long_reposts(files, others, folder, rng):
    """Recordings spliced from clips, and reposts of them that are trimmed or have other speech put in."""
    for number, start in enumerate(range(0, len(files) - SPLICED + 1, SPLICED)):
        samples = np.concatenate([load(path) for path in files[start : start + SPLICED]])
        soundfile.write(path := folder / f"long{number}.flac", samples, RATE)
        first, middle, last = (rng.uniform([0, 0.3, 0.8], [0.2, 0.7, 1]) * len(samples)).astype(int)
        if number // len(CODECS) % 2:
            intro, advert = (load(others[2 * number + n]) for n in range(2))
            pieces = [(intro, None), (samples[first:middle], first), (advert, None), (samples[middle:last], middle)]
            yield "Spliced, trimmed, with an intro and an advert", path, pieces
        else:
            yield "Spliced, trimmed", path, [(samples[first:last], first)]


def judge(found, copy, original, pieces):
    """Whether nine tenths of each copied piece were found at its shift, and the seconds of other speech taken too."""
    ours = found[(found.recording_id == copy) & (found.original == original)]
    theirs = found[(found.recording_id == original) & (found.original == copy)]  # padding can make a repost the longer
    spans = [
        *ours[["start", "end", "shift"]].to_numpy(),
        *((a + by, b + by, -by) for a, b, by in theirs[["start", "end", "shift"]].to_numpy()),
    ]
    place, whole, wrong = 0, True, 0.0
    for length, start, spoken in pieces:
        if start is None:
            wrong += sum(np.sum((a <= place + spoken) & (place + spoken < b)) for a, b, _ in spans) * FRAME / RATE
        else:
            right = [(a, b) for a, b, by in spans if abs(place + by - start) < 0.15 * RATE]
            whole &= sum(max(min(b, place + length) - max(a, place), 0) for a, b in right) >= 0.9 * length
        place += length
    return whole, wrong


def loud_frames(samples):
    """Where the frames begin that are within 20 dB of the loudest."""
    power = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(1)
    return FRAME * np.flatnonzero(power > power.max() / 100)


def recall(cases, folder, rng):
    rows, files = [], []
    for number, (kind, original, pieces) in enumerate(cases):
        codec = list(CODECS)[number % len(CODECS)]
        copy = repost(folder / f"repost{number}", np.concatenate([samples for samples, _ in pieces]), codec, rng)
        layout = [(len(samples), start, loud_frames(samples)) for samples, start in pieces]
        rows.append((kind, codec, recording_id(copy), recording_id(original), layout))
        files += [original, copy]
    found = search(folder / "corpus", listing(folder, files))
    results = [(kind, codec, *judge(found, *case)) for kind, codec, *case in rows]
    strays = [(found.original[found.recording_id.isin(row[2:4])].isin(row[2:4]) == 0).sum() for row in rows]
    return pd.DataFrame(results, columns=["kind", "codec", "found", "wrong"]).assign(strays=strays)


def over_music(files, music, folder, rng):
    """For pairs of different clips over the very same music, how many have half of a clip taken for a repost."""
    pairs = []
    for number, paths in enumerate(zip(files[::2], files[1::2], strict=False)):
        clips, louder = [load(path) for path in paths], (10, 0, -5)[number % 3]
        length = min(map(len, clips))
        bed = music[(start := rng.integers(len(music) - length)) : start + length]
        for side, clip in zip("ab", clips, strict=True):
            mixed = bed / bed.std() + 10 ** (louder / 20) * clip[:length] / clip[:length].std()
            soundfile.write(folder / f"{number}{side}.flac", 0.9 * mixed / np.abs(mixed).max(), RATE)
        pairs.append((louder, length, [recording_id(folder / f"{number}{side}.flac") for side in "ab"]))
    found = search(folder.with_name("beds corpus"), folder)
    longest = (found.end - found.start).groupby(found.recording_id).max()
    merged = [(louder, any(longest.get(one, 0) > length / 2 for one in ids)) for louder, length, ids in pairs]
    return pd.DataFrame(merged, columns=["louder", "merged"]).groupby("louder").merged


def cost(files):
    clips = [load(path) for path in files]
    seconds = sum(map(len, clips)) / RATE
    print_header("Step", "CPU ms a second of audio")
    for function in (fingerprint, quality):
        start = time.process_time()
        for clip in clips:
            function(clip)
        print_row(function.__name__, f"{1000 * (time.process_time() - start) / seconds:.3f}")


def main(folders, scratch):
    def new(name):
        (scratch / name).mkdir()
        return scratch / name

    def tally(hits):
        return f"{hits.sum()} of {len(hits)}"

    rng, files = np.random.default_rng(0), {folder: audio_files(folder) for folder in folders}
    names = {recording_id(path): path for paths in files.values() for path in paths}
    found = search(scratch / "all", listing(scratch, [path for paths in files.values() for path in paths]))
    stored = sum(path.stat().st_size for path in scratch.glob("all/tables/fingerprints/*/*"))
    seconds = Corpus(scratch / "all").read("parts", schemas.PARTS)["seconds"].to_pandas().sum()
    print(f"{len(names):,} different files, {stored / seconds:.0f} bytes of fingerprint a second. Merged: {len(found)}")
    for row in found.itertuples():
        print(f"    {names[row.recording_id]}, {row.start / RATE:.1f} to {row.end / RATE:.1f} s: {names[row.original]}")
    spoken = [folder for folder in folders if files[folder] and "speaker" in pd.read_csv(folder / "labels.csv")]
    results = []
    for folder in spoken:
        short, long = new(f"{folder.name} short"), new(f"{folder.name} long")
        spliced, others = np.split(files[folder], [min(len(files[folder]) * 4 // 5, LONG * SPLICED)])
        results.append(recall(short_reposts(files[folder][:SHORT], rng), short, rng).assign(data=folder.name))
        results.append(recall(long_reposts(spliced, others, long, rng), long, rng).assign(data=folder.name))
    table = pd.concat(results)
    print_header("Reposts", *CODECS, "All")
    for by in ("kind", "data"):
        for name, rows in table.groupby(by):
            print_row(name, *(tally(rows.found[rows.codec == codec]) for codec in CODECS), tally(rows.found))
    print(f"Found: {table.found.mean():.1%}. Spans that point at another recording: {table.strays.sum()}")
    print(f"Speech of an intro and an advert taken for copied: at most {table.wrong.max():.2f} s")
    clips = [path for folder in spoken for path in files[folder][:100]]
    if sounds := [load(path) for folder in folders if folder not in spoken for path in files[folder]]:
        music = max(sounds, key=len)
        for louder, merged in over_music(clips, music[: len(music) * 4 // 5], new("beds"), rng):
            print(f"Different speech {louder:+} dB over the longest other sound, merged: {tally(merged)}")
    cost(clips)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main([Path(folder).resolve() for folder in sys.argv[1:]], Path(temporary))
