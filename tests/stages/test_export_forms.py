"""Each format in its real reader, and the filters and shapes of an export."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import read_export, rows_of, speech, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.store import Store

CLASSES = {"angry": "no", "sad": "=1+1", "happy": "it's, {very} 100%", "neutral": "?x é"}
WEKA = Path("/usr/share/java/weka.jar")


@pytest.fixture(scope="module")
def grown(voices, tmp_path_factory):
    """Awkward classes that a model has spread; a number, tags and a title from the table; and its rows."""
    folder, truth = tmp_path_factory.mktemp("grown"), truth_of(voices)
    listing = truth[["file", "speaker"]].assign(
        age=[20 + int(speaker) if speaker != "00" else None for speaker in truth.speaker],
        manner=np.resize(["loud;fast", "none", "@slow"], len(truth)),
        title=[f"=<b>Talk</b> {speaker}" for speaker in truth.speaker],
        licence=np.where(truth.speaker < "04", "CC BY 4.0", "CC BY-NC 4.0"),
        text="secret words",
    )
    oracle = write_table(folder / "oracle.csv", truth[["file"]].assign(emotion=truth.emotion.map(CLASSES)))
    attributes = ["emotion", "age", "manner:clip:tags"]
    stages.run(
        folder / "corpus",
        write_table(folder / "t.csv", listing),
        attributes=attributes,
        oracle=oracle,
        budget=40,
        size=4,
    )
    return folder / "corpus", read_export(folder / "corpus/export").set_index("clip_id")


def exported(grown, tmp_path, monkeypatch, format, **options):
    monkeypatch.setattr("voxmine.stages.pieces._ROWS", 20)
    stages.export(grown[0], tmp_path / "out", format=format, **options)
    return tmp_path / "out/data", grown[1][grown[1].split == "train"]


def test_csv_holds_the_same_rows_and_no_formula(grown, tmp_path, monkeypatch):
    data, expected = exported(grown, tmp_path, monkeypatch, "csv", sets=["egemaps"], metadata=["Title"])
    rows = pd.read_csv(data / "train.csv", dtype={"speaker": str}).set_index("clip_id").loc[expected.index]
    assert sorted(path.name for path in data.iterdir()) == ["audio", "test.csv", "train.csv", "validation.csv"]
    assert rows.emotion.tolist() == expected.emotion.replace("=1+1", "'=1+1").tolist()
    assert rows.title.tolist() == ("'=<b>Talk</b> " + expected.speaker).tolist()
    assert set(rows.manner.dropna()) == {"fast;loud", "'@slow"}
    assert rows.loudness_sma3_amean.tolist() == pytest.approx(expected.loudness_sma3_amean.tolist())
    assert soundfile.info(data / rows.file.iloc[0]).duration == pytest.approx(rows.end.iloc[0])


@pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="WEKA is not installed")
def test_weka_reads_arff_whose_first_attributes_are_mekas_targets(grown, tmp_path, monkeypatch):
    data, expected = exported(grown, tmp_path, monkeypatch, "arff")
    saver = ["java", "-Dfile.encoding=UTF-8", "-cp", WEKA, "weka.core.converters.CSVSaver"]
    subprocess.run([*saver, "-i", data / "train.arff", "-o", tmp_path / "weka.csv"], check=True)
    rows = pd.read_csv(tmp_path / "weka.csv", quotechar="'", escapechar="\\", na_values="?")
    expected = expected.loc[pd.read_csv(data / "train.rows.csv").clip_id]
    assert (data / "train.arff").read_text().startswith("@relation 'voxmine: -C 4'\n")
    assert [*rows][:4] == ["emotion", "manner=@slow", "manner=fast", "manner=loud"]
    assert rows.emotion.tolist() == expected.emotion.tolist()
    assert rows["manner=loud"].tolist() == ["loud" in tags for tags in expected.manner]
    for column in ("age", "loudness_sma3_amean"):
        assert rows[column].tolist() == pytest.approx(expected[column].tolist(), abs=1e-5)


def test_lhotse_loads_and_validates_its_manifests(grown, tmp_path, monkeypatch):
    import lhotse

    data, expected = exported(grown, tmp_path, monkeypatch, "lhotse")
    manifests = [lhotse.load_manifest(data / f"train_{kind}.jsonl.gz") for kind in ("recordings", "supervisions")]
    lhotse.validate_recordings_and_supervisions(*manifests, read_data=True)
    found = {cut.supervisions[0].id: cut.supervisions[0] for cut in lhotse.CutSet.from_manifests(*manifests)}
    assert {key: (s.speaker, s.emotion, s.text) for key, s in found.items()} == {
        key: (row.speaker, row.emotion, "secret words") for key, row in expected.iterrows()
    }


def test_audformat_loads_its_database(grown, tmp_path, monkeypatch):
    import audformat

    data, expected = exported(grown, tmp_path, monkeypatch, "audformat")
    database = audformat.Database.load(str(data), load_data=True)
    rows = database["train"].get()
    assert (database["validation"].split.type, sorted(database.schemes["emotion"].labels)) == (
        "dev",
        sorted(CLASSES.values()),
    )
    assert rows.set_index("clip_id").emotion.astype(str).to_dict() == expected.emotion.to_dict()
    assert all((data / file).exists() for file in database.files)


def test_croissant_describes_the_parquet_files(grown):
    import mlcroissant

    described = mlcroissant.Dataset(grown[0] / "export/croissant.json")
    names = {row["emotion-classes/id"]: row["emotion-classes/name"] for row in described.records("emotion-classes")}
    rows = {row["rows/clip_id"].decode(): names[row["rows/emotion"]] for row in described.records("rows")}
    assert rows == grown[1].emotion.to_dict()
    assert "- cc-by-4.0\n- cc-by-nc-4.0\n" in (grown[0] / "export/README.md").read_text()


def test_filters_choose_attributes_labels_and_licences(grown):
    corpus, every = grown

    def kept(**filters):
        return rows_of(corpus, **filters).set_index("clip_id")

    sure = kept(attributes=["Emotion"], min_confidence=0.8)
    assert ("age" in sure, set(sure.index)) == (False, set(every.index[every.emotion_confidence >= 0.8]))
    assert set(kept(attributes="emotion=NO").index) == set(every.index[every.emotion == "no"])
    assert len(kept(attributes="manner=loud,@slow")) == 64
    human = kept(origins="human")
    assert set(human.index) == set(every.index[(every.emotion_origin == "human") | (every.age_origin == "human")])
    assert human.manner.isna().all()
    assert set(kept(licences=["open"]).licence) == {"CC-BY-4.0"}
    assert set(kept(licences=["cc by-nc 4.0"]).licence) == {"CC-BY-NC-4.0"}
    tested = kept(human_test=True, attributes=["emotion"])
    assert set(tested.emotion_origin[tested.split == "test"]) == {"human"}
    assert (tested.split != "test").sum() == (every.split != "test").sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attributes": ["emotoin"]}, "Choose from: emotion"),
        ({"attributes": ["emotion=bored"]}, "'bored' is not a class of emotion"),
        ({"origins": ["people"]}, "Unknown origin"),
        ({"licences": ["MIT"]}, "Unknown licence"),
        ({"min_confidence": 90}, "Give a share"),
        ({"metadata": ["titel"]}, "Choose from: title"),
        ({"metadata": ["age"]}, "two columns named age"),
        ({"metadata": ["title"], "anonymous": True}, "can name people"),
        ({"format": "lhotse"}, "holds clips with their audio"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_the_last_export(grown, options, message):
    with pytest.raises(VoxmineError, match=message):
        stages.export(grown[0], grown[0] / "export", audio=False, **options)
    assert read_export(grown[0] / "export").set_index("clip_id").equals(grown[1])


def test_an_anonymous_export_has_nothing_that_leads_back(grown, voices):
    corpus, every = grown
    stages.export(corpus, corpus / "anonymous", anonymous=True, format="csv")
    text = "".join(path.read_text() for path in (corpus / "anonymous").rglob("*") if path.is_file())
    secrets = [*every.index, *every.recording_id, ".flac", "secret words", str(voices), '"00"', "Talk"]
    assert [secret for secret in secrets if secret in text] == []
    rows = pd.read_csv(corpus / "anonymous/data/train.csv")
    assert rows.clip_id.is_monotonic_increasing
    assert sorted(rows.groupby("speaker").size()) == sorted(every[every.split == "train"].groupby("speaker").size())
    stages.export(corpus, corpus / "again", anonymous=True, format="csv")
    assert pd.read_csv(corpus / "again/data/train.csv").equals(rows)


def test_metadata_can_have_the_names_that_an_export_uses_within(tmp_path):
    write_audio(tmp_path / "a.wav", speech(2))
    fields = {"piece": "Hamlet", "number": "IV", "pause_style": "long"}
    stages.harvest(corpus := tmp_path / "corpus", write_table(tmp_path / "t.csv", {"file": ["a.wav"]} | fields))
    stages.extract(corpus)
    stages.export(corpus, tmp_path / "out", format="arff", per="recording", metadata=fields)
    assert pd.read_csv(tmp_path / "out/data/train.rows.csv")[[*fields]].to_dict("records") == [fields]


def test_a_row_for_each_recording_or_speaker_has_means_and_pauses(tmp_path):
    write_audio(tmp_path / "a.wav", speech(14))
    spans = {"file": "a.wav", "start": [0, 3, 5.5, 10], "end": [2, 5, 9, 11], "speaker": list("xxxy")}
    table = write_table(
        tmp_path / "t.csv", spans | {"emotion": ["sad", "calm", "sad", "calm"], "arousal": [1, 2, 4, 9]}
    )
    stages.harvest(corpus := tmp_path / "corpus", table)
    stages.extract(corpus, segment="none")
    clips = rows_of(corpus, sets=["egemaps"])
    found = {}
    for unit in ("recording", "speaker"):
        assert stages.export(corpus, tmp_path / unit, per=unit, sets=["egemaps"]).unit == unit
        found[unit] = pd.read_parquet(tmp_path / unit / "data")
    (whole,), (x, y) = (found[unit].to_dict("records") for unit in found)
    names = "clips", "speech_seconds", "pauses", "pause_mean", "pause_longest", "pause_share"
    assert [whole[name] for name in names] == pytest.approx([4, 8.5, 3, 2.5 / 3, 1, 2.5 / 11])
    assert [x[name] for name in names] == pytest.approx([3, 7.5, 2, 0.75, 1, 1.5 / 9])
    assert (y["speaker"], y["pauses"], pd.isna(whole["speaker"])) == ("y", 0, True)
    assert (x["emotion"], x["emotion_confidence"], x["arousal"]) == pytest.approx((1, 5.5 / 7.5, 20 / 7.5))
    assert x["loudness_sma3_amean"] == pytest.approx(np.average(clips.loudness_sma3_amean[:3], weights=[2, 2, 3.5]))


@pytest.mark.parametrize("last", range(1, 7))
def test_wherever_an_export_is_stopped_a_card_means_that_it_is_whole(corpus, monkeypatch, last):
    before, move, moves = rows_of(corpus), Store.move, []

    def stopping(*arguments):
        moves.append(arguments)
        if len(moves) == last:
            raise KeyboardInterrupt
        move(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "move", stopping)
        with pytest.raises(KeyboardInterrupt):
            stages.export(corpus, corpus / "out", audio=False)
    assert not (corpus / "out/README.md").exists() or json.loads((corpus / "out/croissant.json").read_text())
    assert not (corpus / "out/data").exists() or read_export(corpus / "out").equals(before)
    assert rows_of(corpus).equals(before)
    assert sorted(path.name for path in (corpus / "out").iterdir()) == ["README.md", "croissant.json", "data"]
