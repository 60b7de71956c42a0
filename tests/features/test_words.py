import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from voxmine.corpus.errors import VoxmineError
from voxmine.features import BagOfWords
from voxmine.features.terms import text_terms
from voxmine.features.units import units_of
from voxmine.features.warping import align

PLAIN = {"split": 1, "word_frames": 1, "assignments": 1, "log": False}


def plain(size, **options):
    return BagOfWords(size, **PLAIN | options)


def spoken(kinds, seed=0, noise=0.02, width=4):
    """Frames that lie about one corner for each kind."""
    return np.eye(width)[kinds] + np.random.default_rng(seed).normal(0, noise, (len(kinds), width))


def columns_for(model, width=4):
    """The column of each kind's word."""
    return model.transform(np.eye(width)[:, None]).toarray()[:, : len(model.codebook_.books[0].stems)].argmax(axis=1)


KINDS = np.random.default_rng(0).choice(4, 6000, p=[0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("options", [{}, {"method": "em"}, {"method": "kmeans++"}, {"scaling": "range"}])
def test_clusters_are_found_whatever_their_units_and_every_frame_counts(options):
    frames = spoken(KINDS) * [1e-6, 1, 1e3, 1e6]
    frames[KINDS == 3, 0] = np.nan
    bags = plain(4, **options).fit_transform([frames])
    assert (scipy.sparse.issparse(bags), sorted(bags.toarray()[0])) == (True, sorted(np.bincount(KINDS)))


def test_distortion_is_that_of_full_k_means():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(60, 8))[rng.integers(60, size=40_000)] + rng.normal(0, 0.5, (40_000, 8))
    book = plain(30, scaling="none").fit(np.split(frames, 800)).codebook_
    ours = cdist(frames, book.books[0].words.centres[:, :-1] + book.scaler.centre, "sqeuclidean").min(axis=1).sum()
    assert ours < 1.02 * KMeans(30, n_init=1, random_state=0).fit(frames).inertia_


def test_sampled_words_are_frames_and_equidistant_ones_are_evenly_spaced():
    ramp = np.arange(100.0)[:, None]
    found = {}
    for method, seed in itertools.product(["random", "equidistant"], [0, 1]):
        book = plain(10, method=method, scaling="none", seed=seed).fit([ramp]).codebook_
        found[method, seed] = sorted(book.books[0].words.centres[:, 0] + book.scaler.centre)
    assert found["equidistant", 0] == found["equidistant", 1] == list(range(0, 100, 10))
    assert found["random", 0] != found["random", 1]
    assert len(set(found["random", 0]) & set(range(100))) == 10


def test_em_tells_a_narrow_cloud_from_a_wide_one_around_it():
    rng = np.random.default_rng(0)
    narrow, wide = rng.normal(0.3, 0.05, (3000, 6)), rng.normal(0, 1, (3000, 6))
    bags = plain(2, method="em").fit_transform([narrow, wide]).toarray()
    assert bags[:, bags[0].argmax()] == pytest.approx([3000, 0], abs=150)


def test_each_class_gets_its_share_of_words_however_rare():
    rng = np.random.default_rng(0)
    clips = [rng.normal(0, 1, (5000, 2)), rng.normal(3.5, 0.1, (50, 2))]
    rare = plain(6, per_class=True).fit(clips, ["common", "rare"]).transform(clips).toarray()[1]
    assert (rare > 0).tolist() == [False] * 3 + [True] * 3
    with pytest.raises(VoxmineError, match="the class rare has 50"):
        plain(200, per_class=True).fit(clips, ["common", "rare"])


def test_a_missing_label_is_no_class():
    model = plain(2, per_class=True).fit([spoken([kind] * 50) for kind in range(4)], ["a", "b", None, np.nan])
    assert model.codebook_.books[0].words.centres[:, :2].argmax(axis=1).tolist() == [0, 1]


def test_groups_have_words_of_their_own():
    rng = np.random.default_rng(0)
    pitch, colour = rng.integers(2, size=(2, 900))
    frames = pd.DataFrame({"mfcc[1]": colour, "F0": pitch, "mfcc[2]": -colour})
    model = plain(4, groups=["MFCC"]).fit([frames])
    assert model.get_feature_names_out().tolist() == ["group0.word0", "group0.word1", "group1.word0", "group1.word1"]
    bag = model.transform([frames[["F0", "mfcc[2]", "mfcc[1]"]]]).toarray().reshape(2, 2)
    assert np.sort(bag).tolist() == [sorted(np.bincount(colour)), sorted(np.bincount(pitch))]
    assert [len(book.columns) for book in plain(24, split=3).fit([spoken(KINDS)]).codebook_.books] == [2, 1, 1]
    with pytest.raises(VoxmineError, match="no descriptor for 'jitter'"):
        plain(4, groups=["F0,jitter"]).fit([frames])


def test_a_windows_functionals_are_those_of_its_defined_frames():
    frames = np.random.default_rng(0).normal(100, 1, (41, 2))
    frames[[7, 9], 0], frames[20:, 1] = np.nan, np.inf
    units = units_of(frames, 8)
    times = np.array([4, 5, 6, 8, 10, 11])
    values = frames[times, 0]
    assert units[4, ::2] == pytest.approx([values.mean(), values.std(), np.polyfit(times, values, 1)[0]], abs=1e-4)
    assert (len(units), np.isnan(units[-1]).tolist()) == (21, [False, True] * 3)


def test_merging_joins_the_nearest_words_and_stopping_drops_the_commonest():
    frames = np.array([0, 1, 10, 11.0])[KINDS, None]
    counts = np.bincount(KINDS)
    assert sorted(plain(4, merge_to=2).fit_transform([frames]).toarray()[0]) == [counts[:2].sum(), counts[2:].sum()]
    assert sorted(plain(4, stop_words=1).fit_transform([frames]).toarray()[0]) == counts[:3].tolist()
    with pytest.raises(VoxmineError, match="lose 2 stop words"):
        plain(4, merge_to=2, stop_words=2).fit([frames])


@given(st.integers(1, 6), st.integers(0, 99))
def test_warping_finds_the_best_of_all_paths(length, seed):
    frames, centres = (np.random.default_rng([seed, n]).normal(size=(n, 2)).astype("float32") for n in (length, 4))

    def cost(path):
        allowed = path[0] % 2 == 0 and all(
            a == b or (b == a + 1 if b % 2 else a % 2) for a, b in itertools.pairwise(path)
        )
        return np.square(frames - centres[list(path)]).sum() if allowed else np.inf

    assert cost(align(frames, centres, 2)) == pytest.approx(min(map(cost, itertools.product(range(4), repeat=length))))


def test_a_warped_word_counts_once_however_slowly_it_is_said():
    def say(words, rng, slowest):
        return spoken(np.repeat(np.ravel(words), rng.integers(2, slowest, 2 * len(words))))

    rng, lexicon = np.random.default_rng(0), np.array([[0, 1], [2, 3]])
    clips = [say(lexicon[rng.integers(2, size=20)], rng, 4) for _ in range(20)]
    models = [plain(2, states=2, seed=seed).fit(clips) for seed in range(6)]
    best = min(models, key=lambda model: model.codebook_.books[0].words.variance.sum())
    assert sorted(best.transform([say(lexicon[[0, 0, 1, 0, 1]], rng, 30)]).toarray()[0]) == [2, 3]


def test_multiple_and_soft_assignment():
    corners, frame = [np.repeat([[0.0], [1], [5]], 50, axis=0) + np.tile([[-0.1], [0.1]], (75, 1))], [[[0.49]]]
    hard = plain(3, assignments=2, soft=False, scaling="none").fit(corners).transform(frame).toarray()[0]
    soft = plain(3, assignments=2, scaling="none").fit(corners).transform(frame).toarray()[0]
    ratio = np.exp(-(0.51**2 - 0.49**2) / 0.1**2)
    assert (sorted(hard), sorted(soft)) == (
        [0, 1, 1],
        pytest.approx([0, ratio / (1 + ratio), 1 / (1 + ratio)], abs=1e-3),
    )


def test_ngrams_tell_orders_apart_and_ignore_how_long_a_word_is_held():
    up, down = spoken(np.repeat([0, 1] * 9 + [2, 3] * 5, 3)), spoken(np.repeat([3, 2], 7))
    model = plain(4, ngrams=3).fit([up])
    a, b, c, d = columns_for(model)
    bags = pd.DataFrame(model.transform([up, down]).toarray(), columns=model.get_feature_names_out())
    names = [f"word{a}_{b}", f"word{d}_{c}", f"word{c}_{d}", f"word{a}_{b}_{a}"]
    assert (bags[names].to_numpy().tolist(), bags.shape[1]) == ([[9, 4, 5, 8], [0, 1, 0, 0]], 12)


@pytest.mark.parametrize("norm", ["none", "l1", "l2", "frames"])
def test_weighting_and_normalisation_follow_their_formulas(norm):
    kinds = [[0, 0, 0, 1], [0, 2, 2], [0, 1, 3, 3, 3]]
    model = plain(4, log=True, idf=True, norm=norm).fit(clips := [spoken(each, noise=1e-3) for each in kinds])
    expected = np.log1p([np.bincount(each, minlength=4) for each in kinds]) * np.log(3 / np.array([3, 2, 1, 1]))
    by = {"none": np.ones(3), "l1": expected.sum(1), "l2": np.linalg.norm(expected, axis=1), "frames": [4, 3, 5]}[norm]
    assert np.sort(model.transform(clips).toarray()) == pytest.approx(np.sort(expected / np.c_[by]), abs=1e-6)
    assert model.transform([np.empty((0, 4))]).nnz == 0


def test_sliding_windows_count_their_own_frames_across_minutes():
    kinds = np.resize(KINDS, 14_000)
    model = plain(4).fit([frames := spoken(kinds)])
    bags = model.transform_windows(frames, 7000, 1500).toarray()[:, columns_for(model)]
    assert bags.tolist() == [np.bincount(kinds[first : first + 7000]).tolist() for first in range(0, 7001, 1500)]
    assert model.transform_windows(frames[:5], 100).sum() == 5


def test_text_is_counted_after_the_audio():
    assert list(text_terms("It\u2019s OK, ok!", 2, 0)) == [
        "text:its",
        "text:ok",
        "text:ok",
        "text:its_ok",
        "text:ok_ok",
    ]
    assert list(text_terms("हिंदी A", 1, 7)) == ["text:हिंदी", "text:a", "chars:_हिंदी_", "chars:हिंदी_a", "chars:िंदी_a_"]
    clips = [(spoken([0, 1]), "yes yes"), (spoken([1]), "No, yes"), (spoken([0]), None)]
    model = plain(2, text=True, character_ngrams=4, text_size=2).fit(clips)
    assert model.get_feature_names_out()[2:].tolist() == ["text:yes", "text:no", "chars:_yes", "chars:yes_"]
    assert model.transform(clips).toarray()[:, 2:].tolist() == [[2, 0, 2, 2], [1, 1, 1, 1], [0, 0, 0, 0]]
    with pytest.raises(VoxmineError, match="no text to count"):
        plain(2, text=True).fit([spoken([0, 1])])


def test_a_codebook_continues_to_the_mean_of_all_its_frames():
    model = plain(2, scaling="none").fit([np.repeat([[0.0], [10]], 100, axis=0)])
    book = model.partial_fit([np.full((300, 1), 2.0)]).codebook_
    assert sorted(book.books[0].words.centres[:, 0] + book.scaler.centre) == pytest.approx([1.5, 10])
    with pytest.raises(VoxmineError, match="cannot continue"):
        plain(2, method="random").fit([spoken(KINDS)]).partial_fit([spoken(KINDS)])


def test_it_is_repeatable_and_tunable_and_is_saved_as_plain_arrays(tmp_path):
    labels = np.arange(24) % 2
    clips = [spoken(KINDS[:200] % 2 + 2 * label, seed, 0.3) for seed, label in enumerate(labels)]
    search = GridSearchCV(
        make_pipeline(BagOfWords(), LogisticRegression()), {"bagofwords__size": np.array([4, 16])}, cv=2
    )
    assert search.fit(clips, labels).best_score_ == 1
    model = BagOfWords(40, ngrams=2, idf=True, stop_words=4, merge_to=36, groups=["x0,x1"], method="em").fit(clips)
    model.save(tmp_path / "book.parquet")
    for other in (clone(model).fit(clips), BagOfWords.load(tmp_path / "book.parquet")):
        assert np.array_equal(other.transform(clips).toarray(), model.transform(clips).toarray())
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "other.parquet")
    with pytest.raises(VoxmineError, match="not a codebook"):
        BagOfWords.load(tmp_path / "other.parquet")


def test_other_descriptors_and_too_few_frames_get_a_message():
    frames = pd.DataFrame(spoken(KINDS), columns=list("abcd"))
    model = plain(4).fit([frames])
    with pytest.raises(VoxmineError, match=r"for 4 descriptors .* clip 0 has 3"):
        model.transform([frames.to_numpy()[:, :3]])
    with pytest.raises(VoxmineError, match="without d"):
        model.transform([frames.rename(columns={"d": "e"})])
    with pytest.raises(VoxmineError, match="4 words needs 4 frames, and there are 3"):
        plain(4).fit([frames[:3]])
    with pytest.raises(VoxmineError, match="Give a list of clips"):
        plain(4).fit(frames.to_numpy())
