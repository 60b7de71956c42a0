"""How soon the next clip is ready while simulated raters answer at once, and how fast audio is exported.

usage: annotate.py page CORPUS [--raters 20] [--seconds 60] [--think 1]
       annotate.py export CORPUS

CORPUS is an extracted one, such as `cluster.py growth --keep` leaves. It gets an attribute and made-up answers.
"""

import argparse
import asyncio
import random
import subprocess
import tempfile
import time

from common import VOXMINE, print_header, print_row, watched

# isort: split
import httpx
import numpy as np

from voxmine import stages
from voxmine.corpus.corpus import Corpus


async def rate(link, name, args, waits):
    """The wait is from an answer's sending to the next clip's last byte, with nothing fetched in advance."""
    async with httpx.AsyncClient(base_url=link, headers={"X-Voxmine-Token": "none"}, timeout=60) as http:

        async def post(action, **fields):
            return (await http.post(f"api/{action}", json={"rater": name} | fields)).raise_for_status()

        question, audio, end = None, b"", time.monotonic() + args.seconds
        while time.monotonic() < end:
            await asyncio.sleep(args.think * random.uniform(0.5, 1.5))
            start = time.perf_counter()
            if question:
                await post("answer", question=question["id"], value=question["classes"][audio[len(audio) // 2] % 3])
            question = (await post("next")).json()["question"]
            audio = (await post("audio", question=question["id"])).content
            waits.append(time.perf_counter() - start)


def page(args):
    words = "annotate", args.corpus, "--attribute=heard:clip:class:a,b,c", "--budget=1000000", "--least-trust=0"
    with subprocess.Popen([VOXMINE, *words], stdout=subprocess.PIPE, text=True) as server:
        link, waits = server.stdout.readline().strip(), []

        async def everyone():
            await asyncio.gather(*(rate(link, f"simulated {n}", args, waits) for n in range(args.raters)))

        try:
            asyncio.run(everyone())
        finally:
            server.terminate()
    assert Corpus(args.corpus).log.shards("models/heard"), "the model was never retrained"
    print_header("Clips", "Questions", "Median, ms", "95th percentile, ms", "Longest, ms")
    times = (f"{1000 * wait:.0f}" for wait in np.quantile(waits, [0.5, 0.95, 1]))
    print_row(f"{stages.status(args.corpus).clips:,}", len(waits), *times)


def export(args):
    hours = stages.status(args.corpus).hours
    print_header("Hours of speech", "Format", "Times real time", "Command, MB", "Worker, MB")
    for format in ("parquet", "lhotse"):
        with tempfile.TemporaryDirectory() as out:
            seconds, *peaks = watched("export", args.corpus, out, "--format", format)
        print_row(f"{hours:.1f}", format, *(f"{value:,.0f}" for value in (3600 * hours / seconds, *peaks)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=["page", "export"])
    parser.add_argument("corpus")
    parser.add_argument("--raters", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--think", type=float, default=1, help="seconds that a rater takes for a clip")
    options = parser.parse_args()
    {"page": page, "export": export}[options.part](options)
