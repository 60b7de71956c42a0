import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from voxmine.features.nearest import Search


@example(size=100, width=70, count=50, decay=0, seed=0)  # more ranks than lanes, and more axes than a panel has
@given(st.integers(1, 300), st.integers(1, 40), st.integers(1, 12), st.floats(0, 2), st.integers(0, 99))
def test_the_search_finds_what_scoring_every_word_finds(size, width, count, decay, seed):
    rng, spread = np.random.default_rng(seed), np.exp(-decay * np.arange(width))
    weights, biases = rng.normal(1, 1, (size, width)) * spread, rng.normal(size=size)
    frames = (rng.standard_t(2, (200, width)) * rng.choice([spread, spread[::-1]])).astype("float32")
    words, scores = Search(weights, biases)(frames, count)
    every = frames @ weights.T + biases
    assert scores == pytest.approx(-np.sort(-every)[:, :count], rel=1e-4, abs=1e-3)
    assert scores == pytest.approx(np.take_along_axis(every, words, 1), rel=1e-4, abs=1e-3)
    assert all(len(set(row)) == min(count, size) for row in words.tolist())


@pytest.mark.parametrize("length", range(8))
def test_any_number_of_frames_gets_the_first_of_equal_words(length):
    centres = np.tile(np.eye(8, dtype="float32"), (9, 1))
    words, _ = Search(centres, np.zeros(72))(centres[:length], 2)
    assert words.tolist() == [[word, word + 8] for word in range(length)]


def test_a_search_that_is_sent_to_a_plainer_processor_finds_the_same():
    rng = np.random.default_rng(0)
    search, frames = Search(rng.normal(size=(90, 40)), rng.normal(size=90)), rng.standard_normal((50, 40), "float32")
    program = "import pickle, sys; search, frames = pickle.load(sys.stdin.buffer); print(search(frames, 3)[0].tolist())"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    found = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps((search, frames)), env=plain)
    assert found.decode().strip() == str(search(frames, 3)[0].tolist())
