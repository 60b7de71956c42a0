import io

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import RATE, rows_of, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.errors import VoxmineError


@pytest.fixture
def truth(voices):
    return truth_of(voices)


def answer(corpus, rater, emotion, **about):
    """The emotion of each clip once a simulated rater has answered."""
    table = write_table(corpus.parent / "answer.csv", [about | {"emotion": emotion}])
    stages.import_labels(corpus, table, rater=f"simulated {rater}")
    return rows_of(corpus).emotion.fillna("").tolist()


def test_an_answer_on_a_file_weighs_as_much_as_one_on_its_only_clip(corpus, truth):
    assert answer(corpus, "a", "sad", clip_id=rows_of(corpus).clip_id[0])[0] == "sad"
    assert answer(corpus, "b", "happy", file=truth.file[0])[0] == ""
    assert answer(corpus, "c", "happy", file=truth.file[0])[0] == "happy"


def test_a_raters_later_answer_stands_whether_it_names_the_file_or_its_only_clip(corpus, truth):
    clip = rows_of(corpus).clip_id[0]
    assert answer(corpus, "a", "sad", clip_id=clip)[0] == "sad"
    assert answer(corpus, "a", "happy", file=truth.file[0])[0] == "happy"
    assert answer(corpus, "a", "angry", clip_id=clip)[0] == "angry"


def test_an_answer_on_a_clip_outranks_one_on_a_file_of_several(truth, tmp_path):
    takes = [soundfile.read(file)[0] for file in truth.file[:2]]
    file = write_audio(tmp_path / "two.wav", np.concatenate([takes[0], np.zeros(3 * RATE), takes[1]]))
    stages.harvest(corpus := tmp_path / "corpus", file)
    stages.extract(corpus, segment="vad")
    assert answer(corpus, "a", "sad", clip_id=rows_of(corpus).clip_id[0]) == ["sad", ""]
    assert answer(corpus, "b", "happy", file=file) == ["sad", "happy"]


def test_unnamed_raters_do_not_overwrite_each_other_and_not_knowing_is_free(corpus, tmp_path):
    stages.grow(corpus, attributes=["emotion"], budget=6)
    sheet = pd.read_csv(io.StringIO(stages.questions(corpus)))
    for name, values in (("a", ["sad", "sad"]), ("b", ["sad", "happy"])):
        stages.import_labels(corpus, write_table(tmp_path / f"{name}.csv", sheet.assign(emotion=values + ["n/a"] * 4)))
    assert (stages.grow(corpus).answers, (rows_of(corpus).emotion_origin == "human").sum()) == (4, 1)
    following = pd.read_csv(io.StringIO(stages.questions(corpus)))
    assert (len(following), following.clip_id.isin(sheet.clip_id).any()) == (2, False)


def test_rows_that_would_label_the_wrong_clips_are_refused(corpus, truth, tmp_path):
    for rows, message in (
        ({"path": truth.name[:1], "speaker": "00", "emotion": "sad"}, "--column file=path"),
        ({"file": truth.file[:1], "start": 0, "end": 1500, "emotion": "sad"}, "no such span of it in seconds"),
    ):
        with pytest.raises(VoxmineError, match=message):
            stages.import_labels(corpus, write_table(tmp_path / "t.csv", rows))
    stages.import_labels(
        corpus, write_table(tmp_path / "t.csv", {"speaker": ["00"], "gender": "male"}), rater="simulated"
    )
    assert rows_of(corpus).gender_origin.value_counts().to_dict() == {"speaker": 12}


def test_answers_from_a_file_that_is_named_like_an_audit_are_ordinary_answers(corpus, truth, tmp_path):
    table = write_table(tmp_path / "audit 1.csv", truth[["file", "emotion"]][:8])
    stages.import_labels(corpus, table, rater="simulated")
    assert stages.status(corpus).answers == 8
