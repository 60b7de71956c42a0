import json
import shutil

import numpy as np
import pytest
import soundfile
from support import RATE, rows_of, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.votes import journal
from voxmine.stages import discovering, lessons, listings, passes, pooling
from voxmine.stages.demonstrating import synthesise
from voxmine.stages.discovering import discover


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowd")
    synthesise(folder, speakers=16, clips_each=12, seed=1)
    stages.harvest(folder / "corpus", folder / "files.csv")
    stages.extract(folder / "corpus", segment="none", descriptors=False)
    return folder


@pytest.fixture
def truth(crowd):
    return truth_of(crowd)


@pytest.fixture
def tagged(crowd, truth, tmp_path_factory):
    """Makes a corpus of 16 synthetic speakers whose table has the given columns, with more lines in its settings."""

    def make(toml="", **columns):
        folder = tmp_path_factory.mktemp("tagged")
        corpus = shutil.copytree(crowd / "corpus", folder / "corpus")
        table = write_table(folder / "files.csv", truth[["file", "speaker"]].assign(**columns))
        settings = corpus / "voxmine.toml"
        settings.write_text(settings.read_text().replace(str(crowd / "files.csv"), str(table)) + "\n" + toml)
        stages.harvest(corpus)
        return corpus

    return make


def noisy(values, share=0.25):
    rng, classes = np.random.default_rng(0), np.unique(values)
    shifts = (rng.permutation(len(values)) < share * len(values)) * rng.integers(1, len(classes), len(values))
    return classes[(classes.searchsorted(values) + shifts) % len(classes)]


@pytest.mark.parametrize("large", [False, True], ids=["whole", "through a pool"])
def test_wrong_tags_are_mended_with_no_answer(tagged, truth, monkeypatch, large):
    limits = (lessons, "WHOLE_UP_TO", 5), (passes, "WHOLE_UP_TO", 5), (lessons, "POOL", 130), (pooling, "_CELLS", 1)
    for limit in limits * large:
        monkeypatch.setattr(*limit)
    tags = noisy(truth.emotion)
    corpus = tagged(tags=[f"speech\n{tag}" for tag in tags], title=noisy(truth.gender) + " voice")
    growth = stages.grow(corpus, attributes=["emotion", "gender"])
    rows = rows_of(corpus)
    right = rows.emotion == truth.emotion
    assert (right.mean() > 0.82, (rows.gender == truth.gender).all()) == (True, True)
    assert rows.emotion_confidence.mean() == pytest.approx(right.mean(), abs=0.1)
    assert rows.emotion_origin.tolist() == np.where(rows.emotion == tags, "metadata", "model").tolist()
    (rule,) = stages.status(corpus).attributes["emotion"].rules
    assert (rule.name, rule.votes, rule.accuracy) == ("built-in, tags", 192, pytest.approx(0.75, abs=0.1))
    assert (str(rule) in str(growth), len(journal(Corpus(corpus).store))) == (True, 0)


@pytest.mark.usefixtures("seeded_audits")
def test_weak_labels_are_outranked_never_evaluated_and_certified(tagged, truth, crowd, tmp_path):
    corpus = tagged(tags=noisy(truth.emotion))
    stages.grow(corpus, attributes=["emotion"])
    with pytest.raises(VoxmineError, match="No attribute has trusted labels"):
        stages.evaluate(corpus)
    assert rows_of(corpus, certified=True).emotion.isna().all()
    assert (stages.predict(corpus, crowd / "files.csv").emotion == truth.emotion).mean() > 0.7
    stages.certify(corpus, attribute="emotion", precision=0.6, oracle=crowd / "truth.csv", budget=40)
    assert "metadata" in set(rows_of(corpus, certified=True).emotion_origin)
    weak = rows_of(corpus).query("emotion_origin == 'metadata'").index[0]  # so not one that the audit drew
    table = write_table(tmp_path / "t.csv", [{"file": truth.file[weak], "emotion": "bored"}])
    stages.import_labels(corpus, table, rater="simulated")
    stages.grow(corpus)
    assert rows_of(corpus).loc[weak, ["emotion", "emotion_origin"]].tolist() == ["bored", "human"]


@pytest.mark.parametrize("kind", ["random", "misleading"])
def test_junk_tags_do_not_spoil_answers(tagged, truth, crowd, kind):
    """Tags change which clips are asked about, and that alone moves accuracy by 0.03 either way: hence three seeds."""
    right, asking = np.zeros((3, 2)), {"attributes": ["emotion"], "oracle": crowd / "truth.csv", "budget": 40}
    for seed in range(len(right)):
        junk = np.random.default_rng(seed).permutation(truth.emotion) if kind == "random" else np.roll(truth.emotion, 1)
        for column, corpus in enumerate((tagged(), tagged(tags=junk))):
            growth = stages.grow(corpus, seed=seed, **asking)
            labels = rows_of(corpus).emotion
            right[seed, column] = np.mean(labels == truth.emotion)
        assert "discredited" in str(growth)
    assert right[:, 1].mean() > right[:, 0].mean() - 0.04
    settings = corpus / "voxmine.toml"
    settings.write_text(
        settings.read_text().replace("[attributes.emotion]", "[attributes.emotion]\nbuilt_in_rules = false")
    )
    growth = stages.grow(corpus)
    assert (growth.new_answers, "discredited" in str(growth)) == (0, False)
    assert np.mean(rows_of(corpus).emotion == labels) > 0.97  # the order of the answers sets the folds


def test_votes_that_the_voice_cannot_check_stand_with_little_confidence(tagged, truth, caplog):
    tags = np.random.default_rng(0).permutation(truth.emotion)
    stages.grow(corpus := tagged(tags=tags), attributes=["emotion"])
    rows = rows_of(corpus)
    assert ((rows.emotion == tags).all(), rows.emotion_confidence.max() < 0.65) == (True, True)
    assert "does not bear out" in caplog.text


def test_a_changed_rule_changes_the_model_and_nothing_else_does(tagged, truth):
    rule = '[[rules]]\nattribute = "emotion"\nfields = ["mood"]\n'
    stages.grow(corpus := tagged(rule, mood=truth.emotion, other=np.roll(truth.emotion, 1)))
    model, before = Corpus(corpus).log.shards("models"), rows_of(corpus).emotion
    assert (stages.grow(corpus).new_answers, Corpus(corpus).log.shards("models")) == (0, model)
    settings = corpus / "voxmine.toml"
    settings.write_text(settings.read_text().replace('["mood"]', '["other"]'))
    stages.grow(corpus)
    assert np.mean(rows_of(corpus).emotion == before) < 0.1
    settings.write_text(settings.read_text().replace('["other"]', '["lost"]'))
    stages.grow(corpus)
    assert rows_of(corpus).emotion.isna().all()


@pytest.mark.parametrize("setting", ["guess", "built_in_rules"])
def test_weak_votes_can_be_turned_off(tagged, truth, setting):
    stages.grow(corpus := tagged(f"[attributes.emotion]\n{setting} = false\n", tags=truth.emotion))
    assert rows_of(corpus).emotion.isna().all()


@pytest.mark.parametrize(("level", "voted"), [("recording", 16), ("speaker", 192)])
def test_a_vote_reaches_as_far_as_its_level(tagged, truth, level, voted):
    toml = '[attributes.pitch]\nlevel = "clip"\nkind = "class"\n'
    toml += f'[[rules]]\nattribute = "pitch"\nfields = ["bio"]\nlevel = "{level}"\n'
    stages.grow(corpus := tagged(toml, bio=truth.gender.where(~truth.speaker.duplicated())))
    rows = rows_of(corpus)
    assert voted * 0.9 <= (rows.pitch_origin == "metadata").sum() <= voted
    assert np.mean(rows.pitch == truth.gender) > 0.85


def test_a_web_sources_field_is_a_weak_vote_and_brings_no_attribute_into_use(tagged, truth, monkeypatch):
    row_of = listings._row
    monkeypatch.setattr(listings, "_row", lambda source, row: row_of(source, row) | {"untrusted": ["gender"]})
    corpus = tagged(gender=truth.gender)
    assert stages.status(corpus).attributes == {}
    assert stages.grow(corpus, attributes=["gender:speaker:class:F,M"]).attributes[0].origins == {"metadata": 192}
    assert rows_of(corpus).gender.tolist() == truth.gender.str[0].str.upper().tolist()


@pytest.mark.parametrize("answers", [0, 20])
def test_numbers_and_tag_sets(tagged, truth, tmp_path, answers):
    arousal = truth.emotion.map({"sad": 1, "neutral": 2, "happy": 4, "angry": 5})
    manner = truth.emotion.map({"sad": "slow", "neutral": "even", "happy": "loud", "angry": "fast;loud"})
    toml = '[[rules]]\nattribute = "arousal"\npattern = "energy (.+)"\n'
    corpus = tagged(toml, title=[f"Energy {n}" for n in noisy(arousal)], tags=noisy(manner))
    oracle = write_table(tmp_path / "o.csv", truth[["file"]].assign(arousal=arousal, manner=manner))
    stages.grow(corpus, attributes=["arousal", "manner:clip:tags:slow,even,loud,fast"], oracle=oracle, budget=answers)
    rows = rows_of(corpus)
    assert (np.mean(rows.arousal == arousal) > 0.79, np.mean(rows.manner.str.join(";") == manner) > 0.8) == (True, True)
    weak = rows[rows.arousal_origin != "human"]
    assert arousal[weak.index].between(weak.arousal_low, weak.arousal_high).mean() > 0.85


def test_a_recordings_tag_may_hold_for_only_some_of_its_clips(tmp_path, truth):
    listed, planted = [], {}
    for speaker, clips in truth[:96].groupby("speaker"):
        for number, kinds in enumerate((["neutral", "angry", "neutral"], ["neutral", "neutral"], ["angry", "neutral"])):
            files = [clips[clips.emotion == kind].file.iloc[(number + i) % 3] for i, kind in enumerate(kinds)]
            takes = [np.pad(take, (0, 5 * RATE - len(take))) for take, _ in map(soundfile.read, files)]
            name = write_audio(tmp_path / f"{speaker}-{number}.wav", np.concatenate(takes)).name
            listed.append({"file": name, "speaker": speaker, "tags": min(kinds)})
            planted |= {(name, i): kind for i, kind in enumerate(kinds)}
    stages.harvest(corpus := tmp_path / "corpus", write_table(tmp_path / "t.csv", listed))
    with (corpus / "voxmine.toml").open("a") as settings:
        settings.write('\n[attributes.emotion]\nbackground = "neutral"\n')
    stages.run(corpus, segment="vad", descriptors=False)
    assert (
        np.mean([planted[row.source, int(row.end // 5)] == row.emotion for row in rows_of(corpus).itertuples()]) > 0.85
    )


def planted_tags(truth):
    rng = np.random.default_rng(0)
    words = truth.emotion.map({"angry": 'Rant;"tirade"', "sad": "sad"}).fillna("")
    return [
        f"{word};own{who};" + ";".join(f"noise{n}" for n in rng.integers(40, size=4))
        for word, who in zip(words, truth.speaker, strict=True)
    ]


def test_discover_finds_a_planted_attribute_that_can_be_adopted(tagged, truth):
    corpus = tagged("[attributes.emotion]\n", tags=planted_tags(truth))
    before = {path: path.stat().st_mtime_ns for path in corpus.rglob("*")}
    found = discover(corpus)
    (proposal,) = found.terms
    assert (proposal.terms, proposal.level, found.known) == (["rant", "tirade"], "clip", {"emotion": ["sad"]})
    assert {truth.set_index("file").emotion[example.source] for example in proposal.examples} == {"angry"}
    assert json.loads(json.dumps(found.as_json(), allow_nan=False))["terms"][0]["auc"] > 0.8
    assert (proposal.examples[0].clip_id in str(found), found) == (True, discover(corpus))
    assert {path: path.stat().st_mtime_ns for path in corpus.rglob("*")} == before
    with (corpus / "voxmine.toml").open("a") as settings:
        settings.write(proposal.toml + found.clusters[0].toml)
    stages.grow(corpus, attributes=["rant"])
    assert np.mean((rows_of(corpus).rant == "yes") == (truth.emotion == "angry")) > 0.95


def test_discover_finds_nothing_in_shuffled_tags(tagged, truth):
    found = discover(tagged(tags=np.random.default_rng(1).permutation(planted_tags(truth))), clusters=False)
    assert (found.terms, found.tried > 40) == ([], True)


def test_discover_says_what_it_lacks_and_keeps_to_its_sample(tagged, truth, monkeypatch):
    assert "no tag, or word" in str(discover(tagged()))
    monkeypatch.setattr(discovering, "MOST_CLIPS", 50)
    found = discover(tagged(tags=planted_tags(truth), uploader=np.arange(192) // 18))  # speakers tie these together
    assert (found.recordings, found.uploaders, found.tried, "takes 8 uploaders" in str(found)) == (50, 6, 0, True)


@pytest.mark.parametrize("attribute", ["emotion", "emotion:clip:class:sad,happy", "gender", "age"])
def test_a_single_vote_is_kept_and_gives_no_confidence_to_the_rest(tagged, attribute):
    corpus = tagged(title=["A sad woman, 30 years old", *[None] * 191], speaker=None)
    (counts,) = stages.grow(corpus, attributes=[attribute]).attributes
    assert (counts.origins, counts.informed, counts.confidence < 0.6) == ({"metadata": 1, "model": 191}, False, True)
