import json

import numpy as np
import pytest
import soundfile
from support import read_export, rows_of, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.stages.genes import Design, choices, founders
from voxmine.stages.growing import retrain

LABELS = ["clip_id", "emotion", "emotion_confidence", "emotion_origin"]


@pytest.fixture
def truth(voices):
    return truth_of(voices)


@pytest.fixture
def few_designs(monkeypatch):
    """The search ends when it has tried them all, whatever the machine's speed."""

    def some(sets, words):
        every = choices(sets, words=words)
        return {name: each if name.startswith("set ") else each[:1] for name, each in every.items()} | {
            "model": ("gp", "svm")
        }

    monkeypatch.setattr("voxmine.stages.searching.choices", some)
    monkeypatch.setattr("voxmine.stages.searching._REPEATS", 20)


def test_a_few_new_clips_are_labelled_by_the_model_as_it_is_and_many_make_a_new_one(truth, voices, tmp_path):
    def run(rows, **options):
        table = write_table(tmp_path / "t.csv", rows[["file", "speaker"]])
        return stages.run(tmp_path / "c", table, **options), read_export(tmp_path / "c/export")

    _, before = run(truth[:72], attributes=["emotion"], oracle=voices / "truth.csv", budget=24, size=16)
    result, after = run(truth[:76])
    assert (result.extracted.new_clips, result.bagged.new_bags, result.drift.testable) == (4, 4, False)
    assert (after[LABELS][:72].equals(before[LABELS]), list(after.emotion_origin[72:])) == (True, ["model"] * 4)
    stages.export(tmp_path / "c", tmp_path / "fresh", sets=["egemaps"])
    assert read_export(tmp_path / "fresh").equals(after)
    assert stages.history(tmp_path / "c").current == 1
    run(truth)
    assert [each.clips for each in stages.history(tmp_path / "c").versions] == [72, 96]


def test_a_run_reports_that_new_recordings_are_noisy(corpus, truth, tmp_path, caplog):
    assert stages.run(corpus, descriptors=False, audio=False).drift is None
    for number, name in enumerate(truth.file[::8]):
        samples = soundfile.read(name)[0][::-1]
        write_audio(
            tmp_path / f"new/{number}.wav", np.random.default_rng(number).normal(samples, samples.std() / 3) / 2
        )
    before, now = stages.run(corpus, tmp_path / "new", segment="none", audio=False).drift.found["snr"]
    assert (now < before - 5, "differ from the earlier" in caplog.text) == (True, True)
    assert "Drift in 12 new clips" in (corpus / "report.html").read_text()
    assert stages.run(corpus, audio=False).drift is None


def test_a_rollback_brings_labels_and_settings_back_and_holds_them(corpus, voices):
    stages.grow(corpus, attributes=["emotion"], oracle=voices / "truth.csv", budget=24)
    first = rows_of(corpus)[LABELS]
    with pytest.raises(VoxmineError, match="no earlier version"):
        stages.rollback(corpus)
    stages.grow(corpus, model="knn")
    second = rows_of(corpus)[LABELS]
    history = stages.rollback(corpus)
    assert (history.current, history.held, Corpus(corpus).settings.grow.model) == (1, True, "gp")
    assert (rows_of(corpus)[LABELS].equals(first), first.equals(second)) == (True, False)
    assert (stages.rollback(corpus, to=2).current, rows_of(corpus)[LABELS].equals(second)) == (2, True)
    stages.grow(corpus, budget=30)
    assert (stages.history(corpus).current, sum(rows_of(corpus).emotion_origin == "human")) == (2, 30)
    stages.grow(corpus, hold=False)
    assert stages.history(corpus).current == 3
    stages.forget(corpus, speakers=["03"])
    assert (stages.history(corpus).versions, Corpus(corpus).log.shards("history")) == ([], [])


def test_evolve_replaces_a_poor_champion_goes_on_where_it_was_and_can_be_undone(corpus, truth, few_designs, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", truth[["file", "emotion"]]))
    stages.grow(corpus, attributes=["emotion"], model="forest:trees=1")
    tried = stages.evolve(corpus, dry_run=True)
    assert (tried.searched_speakers + tried.unseen_speakers, tried.promoted, tried.trials >= 5) == (8, False, True)
    again = stages.evolve(corpus)
    assert (again.trials - again.new_trials, again.promoted) == (tried.trials, True)
    assert again.challenger.startswith(Corpus(corpus).settings.grow.model + " on ")
    stages.rollback(corpus)
    assert Corpus(corpus).settings.grow.model == "forest:trees=1"


def test_evolve_promotes_nothing_on_shuffled_labels(corpus, truth, few_designs, tmp_path):
    shuffled = truth[["file"]].assign(emotion=np.random.default_rng(0).permutation(truth.emotion))
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", shuffled))
    before = (corpus / "voxmine.toml").read_text()
    result = stages.evolve(corpus)
    assert (result.promoted, "no better than guessing" in result.verdict) == (False, True)
    assert (corpus / "voxmine.toml").read_text() == before


def test_a_part_of_compare_is_declared_so_that_extraction_gives_the_columns_that_were_tested(voices):
    from voxmine.features import extract
    from voxmine.features.sets import declared_set

    genes = next(founders(choices(["egemaps", "compare"], words=False)))
    design = Design.of(genes | {"descriptors bands": False, "functionals 1": False})
    ((name, declaration),) = design.part.items()
    whole, part = (
        extract(voices / "00-00.flac", features=each) for each in ("compare", declared_set(name, declaration))
    )
    assert (0 < part.shape[1] < 4000, whole.iloc[:, list(design.columns)].equals(part)) == (True, True)


@pytest.mark.usefixtures("seeded_audits")
def test_a_certificate_comes_back_after_the_labelling_page_has_replaced_its_model(corpus, truth, voices, tmp_path):
    stages.grow(corpus, attributes=["emotion"], oracle=voices / "truth.csv", budget=24)
    stages.certify(corpus, attribute="emotion", precision=0.3, oracle=voices / "truth.csv", budget=20)
    certificates = Corpus(corpus).log.shards("certificates")
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", truth[:4][["file", "emotion"]]))
    retrain(corpus, Corpus(corpus).settings.attributes, 24)
    stages.rollback(corpus)
    assert Corpus(corpus).log.shards("certificates") == certificates != []


def test_a_rollback_to_before_an_attribute_had_a_model_stays_there(corpus, truth, tmp_path):
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", truth[:48][["file", "emotion", "gender"]]))
    stages.grow(corpus, attributes=["emotion"])
    stages.grow(corpus, attributes=["emotion", "gender"])
    assert stages.rollback(corpus).current == 1
    assert [each.unlabelled for each in stages.grow(corpus, hold=False).attributes] == [0, 0]


def test_a_hold_keeps_a_codebook_that_counts_text_when_the_clips_double(truth, tmp_path):
    def bagged(count):
        stages.harvest(corpus, write_table(tmp_path / "t.csv", truth[:count][["file", "emotion"]].assign(text="a b")))
        stages.extract(corpus, bags=False)
        return stages.codebook(corpus, size=4, text=True)

    corpus = tmp_path / "c"
    bagged(4)
    stages.grow(corpus, hold=True)
    assert not bagged(8).trained


def test_evolve_tries_no_model_that_would_drop_the_labels_of_weak_votes(truth, few_designs, tmp_path, monkeypatch):
    rows = truth.groupby("speaker").head(6)
    table = write_table(tmp_path / "t.csv", rows[["file", "speaker", "emotion"]].assign(title=rows.gender))
    stages.harvest(corpus := tmp_path / "c", table)
    stages.extract(corpus)
    with (corpus / "voxmine.toml").open("a") as file:
        for value in ("male", "female"):
            file.write(f'[[rules]]\nattribute = "gender"\nvalue = "{value}"\nwords = ["{value}"]\nfields = ["title"]\n')
    stages.grow(corpus)
    monkeypatch.setattr("voxmine.stages.designs.WIDE", "egemaps")
    stages.evolve(corpus, dry_run=True)
    tried = [Corpus(corpus).store.read_shard(shard)["genes"] for shard in Corpus(corpus).log.shards("trials")]
    assert {json.loads(genes)["model"] for each in tried for genes in each.to_pylist()} == {"gp"}
