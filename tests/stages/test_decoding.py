import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import command, patched, rows_of, tone, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError

LSTM, WAVE = "lstm:steps=60,units=32", "end-to-end:steps=4,units=8"


@pytest.fixture
def truth(voices):
    return truth_of(voices).set_index("name", drop=False)


@pytest.fixture
def labelled(corpus, truth, tmp_path):
    """Six of the eight speakers have labels, and the other two are `truth[72:]`."""
    labels = truth[:72][["file", "emotion", "gender"]].assign(arousal=truth.emotion.astype("category").cat.codes)
    stages.import_labels(corpus, write_table(tmp_path / "labels.csv", labels))
    return corpus


def test_one_command_compares_models_on_sets_on_workers(labelled):
    stages.codebook(labelled, size=64)
    words = ["evaluate", labelled, "--model=knn", "--model=hmm", "--model=svm:kernel=gaussian,select=0.3", "--json"]
    found = json.loads(command(*words, "--workers=2").stdout)
    assert [list(sets) for sets in found["emotion"].values()] == [["egemaps", "bags"]] * 3
    assert min(result["uar"] for sets in found["emotion"].values() for result in sets.values()) > 0.45
    assert ("hmm" in found["arousal"], found["gender"]["knn"]["bags"]["pooled"]) == (False, True)
    assert np.sum(found["gender"]["knn"]["bags"]["confusion"]) == 6
    table = stages.evaluate(labelled, model="knn", table=True, attributes=["emotion"])
    assert table["emotion"]["knn"]["bags"]["uar"] == found["emotion"]["knn"]["bags"]["uar"]
    assert f"{100 * found['emotion']['knn']['bags']['uar']:.1f} (" in str(table)


def test_selection_and_tuning_stay_inside_the_folds_so_shuffled_labels_give_chance(corpus, truth, tmp_path):
    stages.extract(corpus, sets=["compare"])
    shuffles = {f"coin{n}": np.random.default_rng(n).permutation(list("ab") * 48) for n in range(6)}
    declared = [f"{name}:clip:class" for name in shuffles]
    stages.import_labels(
        corpus, write_table(tmp_path / "t.csv", truth[["file"]].assign(**shuffles)), attributes=declared
    )
    result = stages.evaluate(corpus, model="svm:select=0.01", table=True, sets=["compare"])
    assert np.mean([result[name]["svm:select=0.01"]["compare"]["uar"] for name in shuffles]) == pytest.approx(
        0.5, abs=0.05
    )
    assert str(result).count("* (") >= 4


@pytest.mark.parametrize("model", ["forest:trees=30", "hmm:mixtures=4", LSTM, WAVE])
def test_grow_labels_with_a_decoder_and_predict_gives_the_same(model, labelled, truth, tmp_path):
    stages.grow(labelled, attributes=["emotion", "gender"], model=model)
    rows = rows_of(labelled).set_index("source")[72:]
    assert set(rows.emotion_origin) == set(rows.gender_origin) == {"model"}
    assert model == WAVE or np.mean(rows.emotion == truth.emotion[72:]) > 0.5
    assert rows.groupby("speaker").gender.nunique().tolist() == [1, 1]
    found = stages.predict(labelled, write_table(tmp_path / "new.csv", truth[72:][["file", "speaker"]]))
    for name in ("emotion", "gender"):
        assert found[name].tolist() == rows[name].tolist()
        assert found[f"{name}_confidence"].tolist() == pytest.approx(rows[f"{name}_confidence"].tolist(), abs=1e-4)
    models = Corpus(labelled).log.shards("models")
    stages.grow(labelled)
    assert (Corpus(labelled).log.shards("models"), (labelled / "checkpoints").exists()) == (models, False)
    if model == LSTM:
        steps = stages.predict(labelled, truth.file.iloc[80], over_time=True)
        assert (list(steps), np.diff(steps.start)) == (
            ["file", "start", "end", "emotion", "gender"],
            pytest.approx(0.04),
        )


def test_grow_learns_again_once_missing_frames_are_there(labelled, tmp_path):
    stages.harvest(labelled, write_audio(tmp_path / "more.wav", tone(200)))
    stages.extract(labelled, descriptors=False, segment="none")
    unlabelled = []
    for _ in range(2):
        unlabelled.append(
            stages.grow(labelled, attributes=["emotion"], model="hmm:mixtures=1").attributes[0].unlabelled
        )
        stages.extract(labelled, descriptors=True)
    assert unlabelled == [1, 0]


@pytest.mark.usefixtures("seeded_audits")
def test_a_decoder_is_asked_for_certified_and_reported_like_the_default(corpus, truth, tmp_path):
    oracle = write_table(tmp_path / "oracle.csv", truth[["file", "emotion"]])
    assert stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=40, model="svm").answers == 40
    assert stages.certify(corpus, attribute="emotion", precision=0.5, oracle=oracle, budget=30).certificate
    stages.report(corpus, audio=False)
    with pytest.raises(VoxmineError, match="has no model gp"):
        stages.predict(corpus, truth.file.iloc[0], model="gp")
    stages.grow(corpus, model="gp")
    assert not stages.status(corpus).certificates


def test_predict_learns_another_model_without_storing_it_for_tags_and_numbers_too(labelled, truth, tmp_path):
    tags = truth[:72][["file"]].assign(traits=truth.emotion + ";" + truth.gender)
    stages.import_labels(labelled, write_table(tmp_path / "tags.csv", tags), attributes=["traits:clip:tags"])
    shutil.copytree(labelled, before := tmp_path / "before")
    found = stages.predict(labelled, write_table(tmp_path / "new.csv", truth[72:][["file"]]), model="svm")
    assert np.mean([truth.emotion.iloc[72 + i] in tags.split(";") for i, tags in enumerate(found.traits)]) > 0.5
    assert Corpus(labelled).log.shards("") == Corpus(before).log.shards("")
    stages.grow(labelled, attributes=["arousal"], model="knn")
    rows = rows_of(labelled)[72:]
    assert ((rows.arousal_low < rows.arousal) & (rows.arousal < rows.arousal_high)).all()


def test_smoothing_helps_where_a_recordings_class_changes_slowly(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for speaker in "pqrstu":  # each second sounds like its class, or one time in five like the other
        kinds = np.repeat([0, 1], 24)
        audio = np.concatenate([tone(rng.normal(150, 5) * (1 + (kind ^ (rng.random() < 0.2)))) for kind in kinds])
        path = write_audio(tmp_path / f"{speaker}.wav", audio)
        rows += [(path, speaker, i, i + 1, "ab"[kind]) for i, kind in enumerate(kinds)]
    table = pd.DataFrame(rows, columns=["file", "speaker", "start", "end", "emotion"])
    hidden = table.speaker == table.speaker.iloc[-1]
    stages.harvest(
        corpus := tmp_path / "corpus", write_table(tmp_path / "t.csv", table.assign(emotion=table.emotion.mask(hidden)))
    )
    stages.extract(corpus, segment="none", keep_reposts=True)
    result = stages.evaluate(corpus, model="knn", smooth=True)["emotion"]
    assert result["uar"] > result["per_clip"] + 0.05
    right = []
    for smooth in (False, True):
        stages.grow(corpus, attributes=["emotion"], model="knn", smooth=smooth)
        found = rows_of(corpus)[hidden]
        right.append(np.mean(found.emotion == table.emotion[hidden]))
    assert (right[1] > right[0], found.emotion_confidence.mean()) == (True, pytest.approx(right[1], abs=0.15))


def test_pretraining_never_hears_the_test_speakers_and_few_labels_can_be_tried(labelled, monkeypatch):
    from voxmine.learning import networks

    seen, learn = [], networks.LSTM.learn
    monkeypatch.setattr(networks.LSTM, "learn", lambda self, training: seen.append(training) or learn(self, training))
    result = stages.evaluate(labelled, model="lstm:steps=1,pretrain=1,units=4", labels=20, attributes=["emotion"])
    assert [np.count_nonzero(~np.isnan(each.codes)) for each in seen] == [20] * 5
    assert (sum(96 - len(each.X) for each in seen), result["emotion"]["clips"]) == (72, 72)


def test_a_model_that_does_not_suit_gets_a_message(labelled, tmp_path):
    stages.codebook(labelled, size=8)
    for call, message in (
        (lambda: stages.evaluate(labelled, model="lstm", sets=["bags"]), "needs frames"),
        (lambda: stages.evaluate(labelled, model="bayes", attributes=["arousal"]), "arousal is a number"),
        (lambda: stages.grow(labelled, model="hmm", attributes=["arousal"]), "arousal is a number"),
        (lambda: stages.grow(labelled, smooth=True), "Give --model too"),
        (lambda: stages.predict(labelled, tmp_path / "labels.csv", model="svm", over_time=True), "one value a clip"),
    ):
        with pytest.raises(VoxmineError, match=message):
            call()
    env = patched(tmp_path, "import sys; sys.modules['hmmlearn'] = None")
    assert (
        "pip install '.[decoders]'"
        in command("grow", labelled, "--model=hmm", "--attribute=emotion", status=2, env=env).stderr
    )
    assert "hmm" not in (labelled / "voxmine.toml").read_text()


def test_labels_of_one_speaker_cannot_calibrate_a_decoder_for_others(corpus, truth, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "labels.csv", truth[:12][["file", "emotion"]]))
    with pytest.raises(VoxmineError, match="of one speaker"):
        stages.predict(corpus, truth.file.iloc[20], model="knn")
