"""`grow` and `export` on large corpora whose features are made up: four classes, and fifty clips a speaker.

usage: scale.py SET CLIPS [CLIPS ...]
"""

import sys
import tempfile
from pathlib import Path

from common import print_header, print_row, watched

# isort: split
import numpy as np
import pandas as pd
import pyarrow as pa

from voxmine.corpus import schemas
from voxmine.corpus.corpus import writing
from voxmine.corpus.settings import Extract, Source
from voxmine.features import feature_set
from voxmine.features.extractor import column_names
from voxmine.stages.sets import features_table

A_SHARD, A_SPEAKER, CLASSES = 2500, 50, np.array(["angry", "happy", "neutral", "sad"])


def make_corpus(folder, name, count):
    """The tables that harvest and extract would leave, written directly. Returns the true classes."""
    rng, names = np.random.default_rng(0), column_names(feature_set(name))
    classes, mixing = rng.integers(4, size=count), rng.standard_normal((40, len(names)), "float32")
    centres = 0.4 * rng.standard_normal((4, 40))
    with writing(folder, create=True) as corpus:
        corpus.record(sources=[Source("made-up", "/made-up.csv")], extract=Extract((name,), "none", descriptors=False))
        for first in range(0, count, A_SHARD):
            numbers = np.arange(first, min(first + A_SHARD, count))
            ids = [rng.bytes(16).hex() for _ in numbers]
            rows = pd.DataFrame(
                {"clip_id": ids, "recording_id": ids, "part_id": [f"{i}::" for i in ids], "row": numbers}
            )
            rows = rows.assign(
                source="made-up", name=[f"{n}.wav" for n in numbers], path=[f"/{n}.wav" for n in numbers]
            )
            rows = rows.assign(speaker=(numbers // A_SPEAKER).astype(str), gone=False, checked=0)
            voices = rng.standard_normal((A_SHARD // A_SPEAKER, 40))[numbers % A_SHARD // A_SPEAKER]
            hidden = (centres[classes[numbers]] + voices + rng.standard_normal((len(ids), 40))).astype("float32")
            values = schemas.vectors(hidden @ mixing + 3 * rng.standard_normal((len(ids), len(names)), "float32"))
            shards = corpus.store.write_shard(
                features_table(corpus, name),
                schemas.features_schema(names),
                pa.table([ids, ids, values], schema=schemas.features_schema(names)),
            )
            for table, schema, content in (
                ("listings/made-up", schemas.LISTINGS, rows),
                ("files", schemas.FILES, rows),
                (f"clips/{corpus.cutting}", schemas.CLIPS, rows.assign(start=0, end=64_000)),
            ):
                columns = [
                    pa.array(content[f.name], f.type) if f.name in content else pa.nulls(len(ids), f.type)
                    for f in schema
                ]
                shards += corpus.store.write_shard(table, schema, pa.table(columns, schema=schema))
            corpus.log.commit(shards)
    return pd.DataFrame({"file": [f"/{n}.wav" for n in range(count)], "emotion": CLASSES[classes]})


if __name__ == "__main__":
    print_header("Clips", "Command", "Seconds", "Driver, MB", "Worker, MB")
    for clips in map(int, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as scratch:
            corpus, oracle = Path(scratch) / "corpus", Path(scratch) / "oracle.csv"
            truth = make_corpus(corpus, sys.argv[1], clips)
            truth.to_csv(oracle, index=False)
            for title, words in {
                "`grow`, 200 answers": ("grow", corpus, "--attribute", "emotion", "--oracle", oracle, "--budget", 200),
                "`export --no-audio`": ("export", corpus, corpus / "out", "--no-audio"),
            }.items():
                print_row(
                    f"{clips:,} `{sys.argv[1]}`",
                    title,
                    *(f"{figure:.0f}" for figure in watched(*words, "--workers", 2)),
                )
            got = pd.read_parquet(corpus / "out/data", columns=["source", "emotion"])
            print(
                f"{100 * np.mean(CLASSES[got.emotion] == truth.emotion[got.source.str[:-4].astype(int)]):.1f} % right",
                file=sys.stderr,
            )
