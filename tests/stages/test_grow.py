import io
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import RATE, rows_of, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus, writing
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.votes import journal
from voxmine.stages import lessons, passes, pooling
from voxmine.stages.demonstrating import synthesise
from voxmine.stages.passes import Pass

BOTH = ["emotion", "gender"]

pytestmark = pytest.mark.usefixtures("seeded_audits")


@pytest.fixture
def truth(voices):
    return truth_of(voices)


@pytest.fixture
def oracle(voices):
    return voices / "truth.csv"


def right(rows, truth, name):
    return np.mean(rows[name].to_numpy() == truth[name].to_numpy())


def answer_the_queue(corpus, truth, path):
    table = pd.read_csv(io.StringIO(stages.questions(corpus)), dtype=str)
    for name in set(BOTH) & set(table):
        table[name] = table[name].mask(table[name] == "?", table.file.map(truth.set_index("file")[name]))
    return stages.import_labels(corpus, write_table(path, table), rater="simulated")


def test_from_no_labels_to_all_within_one_budget(corpus, oracle, truth):
    assert stages.grow(corpus, attributes=BOTH, oracle=oracle, budget=36).new_answers == 36
    rows = rows_of(corpus)
    assert (right(rows, truth, "emotion") > 0.75, right(rows, truth, "gender")) == (True, 1)
    assert (rows.emotion_origin == "human").sum() + (rows.gender_origin == "human").sum() == 36
    assert rows[rows.gender_origin == "human"].speaker.is_unique
    assert (rows.groupby("speaker").gender.nunique().max(), set(rows.emotion_origin)) == (1, {"human", "model"})
    assert rows.emotion_confidence.between(0.25, 1).all()
    assert (corpus / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    assert set(journal(Corpus(corpus).store)["reason"].to_pylist()) == {"coverage", "coverage and doubt"}


def test_the_budget_is_a_total_and_an_idle_rerun_keeps_the_model(corpus, oracle):
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=10)
    model = Corpus(corpus).log.shards("models")
    assert (stages.grow(corpus).new_answers, Corpus(corpus).log.shards("models")) == (0, model)
    assert (stages.grow(corpus, budget=25).new_answers, stages.status(corpus).answers) == (15, 25)


def test_a_seed_decides_everything(corpus, oracle, tmp_path):
    results = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        stages.grow(
            copy := shutil.copytree(corpus, tmp_path / name),
            attributes=["emotion"],
            oracle=oracle,
            budget=16,
            seed=seed,
        )
        results.append(rows_of(copy))
    assert (results[0].equals(results[1]), results[0].equals(results[2])) == (True, False)


def test_the_oracle_is_consulted_only_for_what_is_asked(corpus, oracle, truth, tmp_path):
    other = shutil.copytree(corpus, tmp_path / "other")
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=20)
    rows = rows_of(corpus)
    scrambled = truth.emotion.where(rows.emotion_origin == "human", np.roll(truth.emotion, 1))
    stages.grow(
        other,
        attributes=["emotion"],
        oracle=write_table(tmp_path / "o.csv", truth[["file"]].assign(emotion=scrambled)),
        budget=20,
    )
    assert rows_of(other).equals(rows)


def test_a_partial_oracle_costs_only_what_it_answers(corpus, truth, tmp_path):
    partial = write_table(tmp_path / "o.csv", {"file": truth.name[::9], "emotion": truth.emotion[::9]})
    assert stages.grow(corpus, attributes=["emotion"], oracle=partial, budget=50).answers == 11


def test_an_oracle_that_is_a_source_of_the_labels_is_refused(corpus, oracle):
    with pytest.raises(VoxmineError, match="has no column accent"):
        stages.grow(corpus, attributes=["accent"], oracle=oracle)
    stages.import_labels(corpus, oracle)
    with pytest.raises(VoxmineError, match="is also a source"):
        stages.grow(corpus, oracle=oracle)
    assert Corpus(corpus).settings.grow.oracle is None


def test_imported_labels_are_grown_from_corrected_and_outranked(corpus, truth, tmp_path):
    table = tmp_path / "labels.csv"
    assert stages.import_labels(corpus, write_table(table, truth[["file", "emotion"]][:48])).votes == 48
    assert stages.import_labels(corpus, table).votes == 0
    stages.grow(corpus)
    rows = rows_of(corpus)
    assert (rows.emotion_origin.tolist(), right(rows[48:], truth[48:], "emotion") > 0.6) == (
        ["imported"] * 48 + ["model"] * 48,
        True,
    )
    stages.import_labels(
        corpus, write_table(tmp_path / "mine.csv", {"file": truth.file[[0, 90]], "emotion": "bored"}), rater="simulated"
    )
    imported = stages.import_labels(
        corpus, write_table(table, {"file": [*truth.file[:2], "lost.wav"], "emotion": "Happy"})
    )
    assert str(imported.unmatched[0]).startswith("labels.csv, row 4: lost.wav: unmatched")
    assert rows_of(corpus).loc[[0, 1, 90], ["emotion", "emotion_origin"]].to_numpy().tolist() == [
        ["bored", "human"],
        ["happy", "imported"],
        ["bored", "human"],
    ]


def test_people_answer_the_queue_even_while_a_job_holds_the_corpus(corpus, truth, tmp_path):
    assert stages.grow(corpus, attributes=BOTH, budget=30).questions == 30
    assert rows_of(corpus).emotion.isna().all()
    with writing(corpus):
        assert answer_the_queue(corpus, truth, tmp_path / "q.csv").votes == 30
    with pytest.raises(VoxmineError, match="No question is waiting"):
        stages.questions(corpus)
    assert (stages.grow(corpus).questions, right(rows_of(corpus), truth, "emotion") > 0.6) == (0, True)


def test_answers_that_come_while_a_model_is_fitted_are_learnt_by_the_next(corpus, truth, tmp_path, monkeypatch):
    def run_late(self, *more, run=Pass.run):
        answer_the_queue(corpus, truth, tmp_path / "q.csv")
        return run(self, *more)

    stages.grow(corpus, attributes=["emotion"], budget=8)
    answer_the_queue(corpus, truth, tmp_path / "q.csv")
    stages.grow(corpus, budget=16)
    with monkeypatch.context() as patch:
        patch.setattr(Pass, "run", run_late)
        stages.grow(corpus, seed=1)
    assert stages.grow(corpus).questions == 0
    assert stages.history(corpus).versions[-1].models["emotion"][1] == 16


def test_answers_follow_clips_that_are_cut_anew(corpus, oracle):
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=12)
    before = rows_of(corpus).query("emotion_origin == 'human'")
    stages.extract(corpus, segment="vad")
    after = rows_of(corpus).query("emotion_origin == 'human'")
    assert set(after.clip_id) - set(before.clip_id)
    assert set(zip(after.source, after.emotion, strict=True)) == set(zip(before.source, before.emotion, strict=True))


def test_an_attribute_can_be_kept_from_being_guessed(corpus, oracle):
    with (corpus / "voxmine.toml").open("a") as settings:
        settings.write("\n[attributes.gender]\nguess = false\n")
    stages.grow(corpus, oracle=oracle, budget=3)
    assert rows_of(corpus).gender_origin.value_counts().to_dict() == {"speaker": 33, "human": 3}


def test_shuffled_labels_are_said_to_be_unlearnable(corpus, truth, tmp_path, caplog):
    shuffled = truth[["file"]].assign(emotion=np.random.default_rng(0).permutation(truth.emotion))
    (emotion,) = stages.grow(
        corpus, attributes=["emotion"], oracle=write_table(tmp_path / "o.csv", shuffled), budget=40
    ).attributes
    assert ("no better than guessing" in caplog.text, emotion.confidence < 0.4) == (True, True)


def test_numbers_and_tags(corpus, truth, tmp_path):
    arousal = truth.emotion.map({"sad": 1, "neutral": 2, "happy": 4, "angry": 5})
    tags = truth.emotion.map({"sad": "slow", "neutral": "none", "happy": "loud", "angry": "loud;fast"})
    oracle = write_table(tmp_path / "o.csv", truth[["file"]].assign(arousal=arousal, tags=tags))
    stages.grow(corpus, attributes=["arousal", "tags"], oracle=oracle, budget=70)
    rows = rows_of(corpus)
    guessed = rows[rows.arousal_origin == "model"]
    assert np.corrcoef(guessed.arousal, arousal[guessed.index])[0, 1] > 0.8
    assert arousal[guessed.index].between(guessed.arousal_low, guessed.arousal_high).mean() > 0.75
    assert (
        np.mean([set(got) == set(true.split(";")) - {"none"} for got, true in zip(rows.tags, tags, strict=True)]) > 0.7
    )
    assert list(stages.evaluate(corpus).results) == ["arousal", "tags:fast", "tags:loud", "tags:slow"]


@pytest.mark.parametrize("known", [8, 4, 0], ids=["speakers", "some speakers", "no speakers"])
def test_a_corpus_larger_than_the_pool_is_scored_in_batches(tmp_path, truth, oracle, monkeypatch, known):
    for module, name, value in (
        (lessons, "WHOLE_UP_TO", 5),
        (passes, "WHOLE_UP_TO", 5),
        (lessons, "POOL", 30),
        (passes, "_A_PASS", 25),
        (pooling, "_CELLS", 1),
        (pooling, "_CHUNK", 7),
    ):
        monkeypatch.setattr(module, name, value)
    table = write_table(
        tmp_path / "t.csv", truth[["file"]].assign(speaker=truth.speaker.where(truth.speaker.astype(int) < known))
    )
    result = stages.run(tmp_path / "corpus", table, segment="none", attributes=BOTH, oracle=oracle, budget=50, size=20)
    rows = rows_of(tmp_path / "corpus")
    assert (result.grown.answers, rows[BOTH].notna().all(axis=None)) == (50, True)
    assert (right(rows, truth, "emotion") > 0.6, right(rows, truth, "gender") > 0.85) == (True, True)


def test_corpora_that_label_different_attributes_complete_each_other(tmp_path, truth):
    tables = [
        write_table(tmp_path / f"{name}.csv", part[["file", "speaker", name]])
        for name, part in zip(BOTH, (truth[:48], truth[48:]), strict=True)
    ]
    stages.run(tmp_path / "corpus", *tables, size=20)
    rows = rows_of(tmp_path / "corpus")
    assert (
        (rows.emotion_origin == "model").tolist()
        == (rows.gender_origin == "imported").tolist()
        == [False] * 48 + [True] * 48
    )
    assert (right(rows[48:], truth[48:], "emotion") > 0.6, right(rows[:48], truth[:48], "gender") > 0.7) == (True, True)


def test_a_recordings_label_may_hold_for_only_some_of_its_clips(tmp_path, truth):
    listed, planted = [], {}
    for speaker, clips in truth.groupby("speaker"):
        for number, kinds in enumerate((["neutral", "angry", "neutral"], ["neutral", "neutral"], ["angry", "neutral"])):
            takes = [
                soundfile.read(clips[clips.emotion == kind].file.iloc[(number + i) % 3])[0]
                for i, kind in enumerate(kinds)
            ]
            name = write_audio(
                tmp_path / f"{speaker}-{number}.wav",
                np.concatenate([np.pad(take, (0, 5 * RATE - len(take))) for take in takes]),
            ).name
            listed.append({"file": name, "speaker": speaker, "emotion": min(kinds)})
            planted |= {(name, i): kind for i, kind in enumerate(kinds)}
    stages.harvest(corpus := tmp_path / "corpus", write_table(tmp_path / "t.csv", listed))
    with (corpus / "voxmine.toml").open("a") as settings:
        settings.write('\n[attributes.emotion]\nbackground = "neutral"\n')
    stages.run(corpus, segment="vad", size=20)
    rows = rows_of(corpus)
    assert np.mean([planted[row.source, int(row.end // 5)] == row.emotion for row in rows.itertuples()]) > 0.9
    assert set(rows[rows.emotion == "angry"].emotion_origin) == {"model"}


def test_predict_labels_new_voices_together_or_alone(corpus, oracle, tmp_path):
    with pytest.raises(VoxmineError, match="no model yet"):
        stages.predict(corpus, oracle)
    stages.codebook(corpus, size=20)
    stages.grow(corpus, attributes=BOTH, oracle=oracle, budget=60)
    synthesise(tmp_path / "new", speakers=4, clips_each=8, seed=5)
    new = truth_of(tmp_path / "new")
    together = stages.predict(
        corpus, write_table(tmp_path / "new/mixed.csv", new[["name", "speaker"]][::-1]), columns={"file": "name"}
    )
    assert together.file.tolist() == new.name[::-1].tolist()
    assert (right(together, new[::-1], "emotion") > 0.7, right(together, new[::-1], "gender")) == (True, 1)
    write_audio(tmp_path / "new/zero.wav", np.zeros(RATE))
    alone = stages.predict(corpus, tmp_path / "new")
    assert (right(alone[:32], new, "emotion") > 0.5, right(alone[:32], new, "gender") > 0.8) == (True, True)
    assert (alone.file[32], pd.isna(alone.emotion[32]), len(alone)) == ("zero.wav", True, 33)


def test_evaluate_uses_trusted_labels_of_unseen_speakers_only(corpus, oracle, truth, tmp_path):
    other = shutil.copytree(corpus, tmp_path / "other")
    stages.grow(other, attributes=["emotion"], oracle=oracle, budget=30)
    asked = stages.evaluate(other)
    assert (asked["emotion"]["clips"], "chosen actively" in str(asked)) == (30, True)
    lucky = truth.speaker.map(dict(zip(truth.speaker.unique(), "aabbaabb", strict=True)))  # only the speaker tells it
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", truth[["file", *BOTH]].assign(accent=lucky)))
    result = stages.evaluate(corpus)
    assert (result["emotion"]["uar"] > 0.65, result["gender"]["uar"] > 0.9, result["accent"]["uar"] < 0.75) == (
        True,
        True,
        True,
    )
    assert np.sum(result["emotion"]["confusion"], axis=1).tolist() == [24] * 4
    assert result["emotion"]["uar_interval"][0] < result["emotion"]["uar"] == result["emotion"]["test"]["ST"]
    assert all(word in str(result) for word in ("Development set", "Test set", "ECC", "ECR", "OMT"))


def test_a_certificate_covers_what_it_says_until_the_model_changes(corpus, oracle, truth):
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=30)
    stalled = stages.certify(corpus, attribute="emotion", precision=0.6, oracle=oracle, budget=1)
    assert (stalled.certificate, stalled.audits, "Nothing is certified" in str(stalled)) == (None, 1, True)
    assert set(rows_of(corpus, certified=True).emotion_origin.dropna()) == {"human"}
    certificate = stages.certify(corpus, attribute="emotion", precision=0.6, oracle=oracle, budget=25).certificate
    rows = rows_of(corpus, certified=True).query("emotion_origin == 'model'")
    assert len(rows) == certificate.covered - certificate.audited > 0
    assert rows.emotion_confidence.min() >= certificate.threshold
    assert right(rows, truth.loc[rows.index], "emotion") >= 0.6
    assert all(
        text in (corpus / "out/README.md").read_text() for text in ("at least 60 %", "| Class | Covered", "| files |")
    )
    assert stages.grow(corpus).answers == 30  # audits have their own budget, and do not change the model
    assert stages.status(corpus).certificates["emotion"].threshold == certificate.threshold
    stages.grow(corpus, budget=31)
    assert (stages.status(corpus).certificates, "model" in set(rows_of(corpus, certified=True).emotion_origin)) == (
        {},
        False,
    )


def test_an_audit_goes_through_people_blind(corpus, oracle, truth, tmp_path):
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=30)
    assert stages.certify(corpus, attribute="emotion", precision=0.5).queued
    assert set(pd.read_csv(io.StringIO(stages.questions(corpus))).emotion) == {"?"}
    answer_the_queue(corpus, truth, tmp_path / "q.csv")
    assert (
        stages.certify(corpus, attribute="emotion", precision=0.5).certificate is not None,
        stages.status(corpus).answers,
    ) == (True, 30)


def test_an_audit_survives_other_answers_and_raters_but_not_a_correction(corpus, truth, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "seed.csv", truth[["file", "emotion"]][:40]))
    stages.grow(corpus, budget=10)
    audits = stages.certify(corpus, attribute="emotion", precision=0.5).queued
    answer_the_queue(corpus, truth, tmp_path / "q.csv")
    assert stages.certify(corpus, attribute="emotion", precision=0.5).audits == audits
    spent = stages.status(corpus).answers
    stages.import_labels(corpus, tmp_path / "q.csv", rater="simulated too")
    assert (stages.status(corpus).answers, list(stages.status(corpus).certificates)) == (2 * spent, ["emotion"])
    assert "still holds" in str(stages.certify(corpus, attribute="emotion", precision=0.999))
    stages.import_labels(
        corpus, write_table(tmp_path / "q.csv", pd.read_csv(tmp_path / "q.csv").assign(emotion="bored"))
    )
    stages.import_labels(corpus, tmp_path / "q.csv", rater="simulated")
    assert stages.status(corpus).certificates == {}


def test_growing_another_attribute_keeps_a_certificate(corpus, oracle):
    stages.grow(corpus, attributes=["emotion"], oracle=oracle, budget=30)
    stages.certify(corpus, attribute="emotion", precision=0.5, oracle=oracle)
    stages.grow(corpus, attributes=["gender"], budget=34)
    stages.grow(corpus, attributes=BOTH)
    assert list(stages.status(corpus).certificates) == ["emotion"]
