"""Harvesting from the tests' stand-ins, as whole commands.

python benchmarks/harvest.py faults FOLDER [--files N]   each service, with a fifth of requests failing and four workers
python benchmarks/harvest.py speed FOLDER [--files N]    200 ms of latency, beside a loop over yt-dlp
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import audio_files, print_header, print_row, seconds, voxmine

os.environ["PYTHONPATH"] = tests = str(Path(__file__).resolve().parent.parent / "tests")
sys.path.append(tests)

from standins import StandIn, Track

PACE, CONNECTIONS = 50, 3


def harvest(corpus, location, options, *more):
    voxmine(
        "harvest", corpus, location, *(word for name, value in options.items() for word in (f"--{name}", value)), *more
    )
    return sorted(path.read_bytes() for path in (corpus / "audio").rglob("*") if path.is_file())


def faults(tracks, scratch):
    print_header("Service", "Requests", "Files as served", "Sent twice", "Most in a second", "Most at once")
    for service in ("feed", "archive", "commons", "librivox", "site"):
        with StandIn(tracks, failing=0.2, latency=0.05) as server:
            paced = "--pace", PACE, "--connections", CONNECTIONS, "--workers", 4, "--download", "workers"
            files = harvest(scratch / service, *server.options(service), *paced)
        starts = np.sort([seen.began for seen in server.seen])
        fastest = (starts.searchsorted(starts + 1) - np.arange(len(starts))).max()
        whole = f"{len(files)} of {len(tracks)}" if files == sorted(track.data for track in tracks) else "NO"
        twice = sum(count > 1 for count in server.deliveries().values())
        print_row(
            service, len(starts), whole, twice, f"{fastest} of {PACE}", f"{server.most_at_once()} of {CONNECTIONS}"
        )


def loop(urls, folder):
    import yt_dlp

    options = {"paths": {"home": str(folder)}, "format": "bestaudio/best", "quiet": True, "noprogress": True}
    with yt_dlp.YoutubeDL(options | {"no_warnings": True, "fixup": "never"}) as client:
        for url in urls:
            client.download([url])
    assert len(list(folder.iterdir())) == len(urls)


def speed(tracks, scratch):
    print_header("Source", "voxmine, s", "yt-dlp loop, s", "Times as fast")
    with StandIn(tracks, latency=0.2) as server:
        direct, videos = ([f"{server.url}/{kind}/{track.name}" for track in tracks] for kind in ("media", "watch"))
        (scratch / "urls.csv").write_text("\n".join(["file", *direct]))
        cases = {"Direct URLs": (scratch / "urls.csv", direct), "A playlist": (f"{server.url}/playlist", videos)}
        for name, (location, urls) in cases.items():
            ours, theirs = seconds(harvest, scratch / name, location, {}), seconds(loop, urls, scratch / f"{name} loop")
            assert len(list((scratch / name / "audio").glob("??/*"))) == len(tracks)
            print_row(name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["faults", "speed"])
    parser.add_argument("folder")
    parser.add_argument("--files", type=int, default=500)
    args = parser.parse_args()
    paths = audio_files(args.folder, args.files)
    with tempfile.TemporaryDirectory() as scratch:
        StandIn.page = 50
        globals()[args.what]([Track(f"{n}{p.suffix}", p.read_bytes()) for n, p in enumerate(paths)], Path(scratch))
