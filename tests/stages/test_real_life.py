import shutil

import numpy as np
import pytest
import soundfile
from support import rows_of, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.features.forging import forged
from voxmine.stages.conditions import conditions_of


@pytest.fixture
def truth(voices):
    return truth_of(voices)


@pytest.fixture
def labelled(corpus, truth, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "labels.csv", truth[["file", "emotion"]]))
    return corpus


@pytest.fixture
def few_copies(monkeypatch):
    monkeypatch.setattr("voxmine.stages.conditions._COPIES", 2)


def hiss(folder, seeds):
    for seed in seeds:
        write_audio(folder / f"{folder.name}{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 16_000))
    return folder


def test_only_test_clips_are_degraded_and_copies_win_accuracy_back(labelled, few_copies, tmp_path, page):
    options = {"attributes": ["emotion"], "degrade": ["noise:5,80"], "noise": hiss(tmp_path / "test", [1])}
    clean, plain = stages.evaluate(labelled)["emotion"]["uar"], stages.evaluate(labelled, **options)["emotion"]
    figures = plain["by_condition"]
    assert (figures["clean"], figures["noise:5"]) == (clean, plain["uar"])
    assert figures["noise:5"] < figures["noise:80"] - 0.2
    trained = stages.evaluate(labelled, **options, augment_noise=hiss(tmp_path / "other", [2]))["emotion"]
    assert (trained["uar"] > plain["uar"] + 0.1, trained["by_condition"]["clean"] > clean - 0.05) == (True, True)
    page.goto(f"file://{stages.report(labelled, audio=False).file}")
    assert all(words in page.inner_text("body") for words in ("dB of signal to noise", "svm on egemaps, augmented"))


def test_the_noise_of_the_test_is_never_learnt_from_under_any_name(tmp_path):
    test, mixed = hiss(tmp_path / "test", [1, 2]), hiss(tmp_path / "mixed", [2, 3])
    assert [path for path, _ in conditions_of("noise:10", test, True, mixed, 0)[1].recordings] == [
        f"{mixed}/mixed3.wav"
    ]
    with pytest.raises(VoxmineError, match="the test's own"):
        conditions_of("noise:10", test, True, test, 0)


def test_copies_stay_in_their_speakers_fold_so_labels_of_no_meaning_give_chance(corpus, truth, few_copies, tmp_path):
    coins = truth[["file"]].assign(coin=np.random.default_rng(0).permutation(list("ab") * 48))
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", coins), attributes=["coin:clip:class"])
    result = stages.evaluate(corpus, model="knn:neighbours=1", degrade="noise:20", augment=True)["coin"]
    assert max(result["by_condition"].values()) < 0.65


@pytest.mark.parametrize("model", ["gp", "hmm"])
def test_grow_learns_from_copies_and_labels_no_copy(model, corpus, truth, few_copies, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "labels.csv", truth[:48][["file", "emotion"]]))
    stages.grow(corpus, attributes=["emotion"], model=model, augment=True)
    rows, made = rows_of(corpus), Corpus(corpus).log.shards("models")
    assert (len(rows), bool(Corpus(corpus).log.shards("copies/grow"))) == (96, True)
    assert np.mean(rows.emotion[48:] == truth.emotion[48:]) > 0.5
    stages.grow(corpus)
    assert Corpus(corpus).log.shards("models") == made


def test_enhanced_clips_have_features_of_their_own_and_new_audio_is_enhanced_too(truth, tmp_path):
    corpus, table = tmp_path / "c", write_table(tmp_path / "t.csv", truth[:8][["file", "emotion"]])
    stages.harvest(corpus, table)
    stages.extract(corpus)
    before = rows_of(corpus, sets=["egemaps"])
    assert stages.extract(corpus, enhance="Denoise").new_clips == 8
    assert not np.allclose(rows_of(corpus, sets=["egemaps"]).loudness_sma3_amean, before.loudness_sma3_amean)
    stages.grow(corpus, model="knn:neighbours=1")
    assert list(stages.predict(corpus, table).emotion) == list(truth.emotion[:8])
    assert stages.extract(corpus, enhance="none").new_clips == 0


def test_tune_takes_out_chords_that_hide_the_voice_and_leaves_a_dry_run_unrecorded(truth, tmp_path):
    rng = np.random.default_rng(0)
    for row in truth.itertuples():
        samples = soundfile.read(row.file)[0]
        chord = np.sin(2 * np.pi * np.outer(np.arange(len(samples)) / 16_000, rng.uniform(300, 5000, 6))).sum(axis=1)
        write_audio(tmp_path / row.name, (samples + chord * samples.std() / chord.std() * rng.uniform(0.6, 2)) / 3)
    table = write_table(tmp_path / "t.csv", truth[["speaker", "emotion"]].assign(file=truth.name))
    stages.harvest(corpus := tmp_path / "c", table)
    stages.extract(corpus, segment="none")
    tried = stages.tune(corpus, dry_run=True)
    assert (tried.enhance[0] != "none", Corpus(corpus).settings.extract.enhance) == (True, ())
    assert stages.tune(corpus).enhance == tried.enhance == Corpus(corpus).settings.extract.enhance


def test_tune_tries_other_cuts_of_long_recordings(truth, tmp_path, monkeypatch):
    monkeypatch.setattr("voxmine.stages.tuning._THRESHOLDS", (0.8,))
    monkeypatch.setattr("voxmine.stages.tuning.METHODS", {"none": None, "denoise": None})
    stages.harvest(
        corpus := tmp_path / "c", write_table(tmp_path / "t.csv", truth[:48][["file", "speaker", "emotion"]])
    )
    stages.extract(corpus, segment="vad")
    cuts = [each for each in stages.tune(corpus, dry_run=True).choices if each.name.startswith("threshold")]
    assert [each.name for each in cuts] == [f"threshold 0.8, up to {seconds} s" for seconds in (3, 6, 20)]
    assert all(each.clips >= 48 and abs(each.gain) < 4 * each.error + 0.01 for each in cuts)


def test_screen_finds_altered_voices_of_new_speakers_and_the_export_leaves_them_out(truth, tmp_path):
    stages.harvest(
        corpus := tmp_path / "c", write_table(tmp_path / "t.csv", truth[:72:2][["file", "speaker", "emotion"]])
    )
    stages.extract(corpus)
    with pytest.raises(VoxmineError, match="voxmine screen"):
        rows_of(corpus, max_altered=0.5)
    assert stages.screen(corpus).errors["all"] < 0.15
    for row in truth[72::4].itertuples():
        samples = soundfile.read(row.file, dtype="float32")[0]
        write_audio(tmp_path / f"new/fake-{row.name}", forged(samples, "without phase", np.random.default_rng(0)) / 2)
    for name in truth.file[73::4]:
        shutil.copy(name, tmp_path / "new")
    assert stages.run(corpus, tmp_path / "new", descriptors=False, audio=False).screened.new == 12
    rows, kept = rows_of(corpus).set_index("source"), set(rows_of(corpus, max_altered=0.5).source)
    assert (kept, [name for name in kept if name.startswith("fake")]) == (set(rows.index[rows.altered <= 0.5]), [])
    assert len(kept & set(truth.name[73::4])) >= 4
    found = stages.predict(corpus, tmp_path / "new")
    assert sorted(found.altered) == pytest.approx(sorted(rows.altered[~rows.index.isin(truth.file)]), abs=1e-4)
