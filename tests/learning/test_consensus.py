import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voxmine.learning.consensus import ORIGIN_NAMES, resolve, with_guesses

CLIPS, SPEAKERS = np.arange(4), np.array([0, 0, 0, 3])


def resolved(votes, owners, **options):
    """Votes are (clip, value, whether it is an answer)."""
    clips, values, answers = zip(*votes, strict=True) if votes else ((), (), ())
    return resolve(np.array(clips, int), np.array(values, object), np.array(answers, bool), owners, **options)


def told(labels):
    return list(zip(labels.values, ORIGIN_NAMES[labels.origins], strict=True))


def test_a_person_outranks_tables_and_a_tie_stays_open():
    labels = resolved(
        [
            (0, "a", False),
            (0, "a", False),
            (0, "b", True),
            (1, "a", True),
            (1, "b", True),
            (1, "a", False),
            (2, "a", False),
            (2, "b", False),
        ],
        CLIPS,
    )
    assert told(labels) == [("b", "human"), (None, None), (None, None), (None, None)]
    assert labels.tied.tolist() == [False, True, True, False]


def test_a_speaker_has_one_value_and_each_clip_says_where_it_came_from():
    labels = resolved([(0, "f", True), (1, "f", False), (2, "m", False), (3, "m", False)], SPEAKERS)
    assert told(labels) == [("f", "human"), ("f", "imported"), ("f", "speaker"), ("m", "imported")]


def test_numbers_resolve_to_their_median():
    labels = resolved(
        [(0, "30.0", True), (0, "40.0", True), (1, "90.0", True), (3, "8.0", False)], SPEAKERS, numeric=True
    )
    assert told(labels) == [("40.0", "human"), ("40.0", "human"), ("40.0", "speaker"), ("8.0", "imported")]


def test_guesses_fill_only_what_has_no_vote_and_a_speaker_takes_the_surest():
    labels = resolved([(3, "m", True)], SPEAKERS)
    filled, _ = with_guesses(
        labels, np.array([0, 1, 3]), np.array(["m", "f", "f"], object), np.array([0.6, 0.9, 1.0]), SPEAKERS
    )
    assert told(filled) == [("f", "model")] * 3 + [("m", "human")]
    assert filled.confidence.tolist() == [0.9, 0.9, 0.9, 1]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.booleans()), max_size=9),
    st.randoms(),
    st.booleans(),
)
def test_the_order_of_votes_never_decides(votes, random, by_speaker):
    owners = SPEAKERS if by_speaker else CLIPS
    labels = resolved(votes, owners)
    assert told(labels) == told(resolved(random.sample(votes, len(votes)), owners))
    assert np.array_equal(labels.values, labels.values[owners])
