"""Audio words: their speed beside faiss and scikit-learn, and what each option is worth.

usage: words.py speed FOLDER [FOLDER ...]
       words.py options TABLE:ATTRIBUTE [TABLE:ATTRIBUTE ...]
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from common import Labelled, audio_files, print_header, print_row, seconds

# isort: split
import numpy as np
from sklearn.cluster import MiniBatchKMeans

from voxmine.features import BagOfWords, extract
from voxmine.features.units import Scaler, moments_of

WORDS, TRAIN, TEST = 1000, 256_000, 100_000
PLAIN = {"split": 1, "word_frames": 1, "assignments": 1}
FAMILIES = ["mfcc", "F0semitone,jitter,shimmer,HNR,Loudness", "F1,F2,F3"]
OPTIONS = [
    {},
    PLAIN,
    *({"size": size} for size in (250, 2000)),
    *({"method": method} for method in ("em", "kmeans++", "random", "equidistant")),
    *({"scaling": scaling} for scaling in ("range", "none")),
    {"in folds": True},
    {"in folds": True, "per_class": True},
    *({"split": split} for split in (1, 8)),
    {"groups": FAMILIES},
    *({"word_frames": frames} for frames in (1, 32)),
    {"states": 3},
    {"size": 2000, "merge_to": 1000},
    {"stop_words": 100},
    {"assignments": 1},
    {"soft": False},
    {"ngrams": 2},
    {"log": False},
    {"idf": True, "norm": "l2"},
    *({"norm": norm} for norm in ("l1", "l2", "frames")),
    {"set": "compare"},
]
PROBE = """
import faiss, numpy as np, time
x, index = np.random.rand(30_000, 65).astype("f4"), faiss.IndexFlatL2(65)
index.add(x[:1000]), index.search(x, 1)
start = time.perf_counter(); index.search(x, 1); print(time.perf_counter() - start)
"""


def best_kernel():
    """The OpenBLAS kernel with which faiss searches fastest here. One that the processor lacks crashes."""
    times = {}
    for kernel in ("", "Haswell", "Zen", "SkylakeX", "Cooperlake"):
        environment = os.environ | ({"OPENBLAS_CORETYPE": kernel} if kernel else {})
        done = subprocess.run([sys.executable, "-c", PROBE], env=environment, capture_output=True, check=False)
        times |= {} if done.returncode else {kernel: float(done.stdout)}
    return min(times, key=times.get)


def speed(folders):
    """ComParE's descriptors, standardised. Distortion and assignment are of clips that no codebook saw."""
    if kernel := best_kernel():  # NumPy is loaded already, and keeps its own choice
        os.environ["OPENBLAS_CORETYPE"] = kernel
    import faiss

    print("faiss's BLAS kernel:", kernel or "its default")
    print_header("Speech", "", "Training, s", "Distortion", "Assignment, µs a frame", "Other words than faiss's index")
    for folder in folders:
        clips = [extract(path, features="compare", level="lld").to_numpy() for path in audio_files(folder, 1100)]
        scaler = Scaler.of(map(moments_of, clips), "standard")
        frames = np.concatenate([scaler(np.array(clip, order="C"), np.arange(65))[:, :-1] for clip in clips])
        train, test = frames[:TRAIN], frames[TRAIN : TRAIN + TEST]
        ours, theirs = BagOfWords(WORDS, scaling="none", **PLAIN), faiss.Kmeans(65, WORDS)
        learn = MiniBatchKMeans(WORDS, random_state=0)
        ours.fit([train[:2000]])
        training = [
            seconds(ours.fit, np.split(train, TRAIN // 400)),
            seconds(theirs.train, train),
            seconds(learn.fit, train),
        ]
        book, scale = ours.codebook_.books[0], ours.codebook_.scaler
        centres = [book.words.centres[:, :-1] + scale.centre, theirs.centroids, learn.cluster_centers_]
        indices = [faiss.IndexFlatL2(65) for _ in centres]
        for index, words in zip(indices, centres, strict=True):
            index.add(words)
        assigners = [
            lambda x, book=book, scale=scale: book.words.nearest(scale(x, book.columns))[0][:, 0],
            lambda x, index=indices[0]: index.search(x, 1)[1][:, 0],
            learn.predict,
        ]
        times = np.min([[seconds(assign, test) for assign in assigners] for _ in range(5)], axis=0)
        distances = [np.square(test - centres[0][assign(test)], dtype=float).sum(axis=1) for assign in assigners[:2]]
        differ = np.abs(np.subtract(*distances))
        others = [f"{np.count_nonzero(differ)} of {len(test):,}, within {differ.max():.0e}", "", ""]
        for row in zip(("voxmine", "faiss", "MiniBatchKMeans"), training, indices, times, others, strict=True):
            distortion = row[2].search(test, 1)[0].mean()
            print_row(
                Path(folder).name,
                row[0],
                f"{row[1]:.1f}",
                f"{distortion:.2f}",
                f"{1e6 * row[3] / len(test):.2f}",
                row[4],
            )


TASKS = {}


def worth(options):
    """As in a corpus, words are learnt from all clips, without labels; or `in folds`, from the training speakers."""
    name, rest = options.get("set", "egemaps"), {k: v for k, v in options.items() if k not in ("set", "in folds")}
    scores = []
    for task, frames in TASKS.values():

        def bags(test, task=task, clips=frames[name]):
            model = BagOfWords(**rest).fit([clips[i] for i in np.flatnonzero(~test)], task.classes[~test])
            return model.transform(clips).toarray()

        whole = None if "in folds" in options else bags(np.zeros(len(task.files), bool))
        scores.append(task.uar(bags if whole is None else lambda _, whole=whole: whole, repeats=1))
    return scores


def options(texts):
    for task in map(Labelled, texts):
        frames = {name: [extract(f, features=name, level="lld") for f in task.files] for name in ("egemaps", "compare")}
        TASKS[task.title] = task, frames
    print_header("UAR, %", *TASKS, "Mean")
    for chosen, scores in zip(OPTIONS, map(worth, OPTIONS), strict=True):
        print_row(json.dumps(chosen), *(f"{score:.1f}" for score in (*scores, np.mean(scores))))


if __name__ == "__main__":
    {"speed": speed, "options": options}[sys.argv[1]](sys.argv[2:])
