"""Faults that users of neighbouring tools report, where no test of a single folder rules them out."""

import io
import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from support import RATE, in_short_stretches, rows_of, speech, tone, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus import export
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.schemas import QUESTIONS
from voxmine.corpus.store import Store
from voxmine.features import extract
from voxmine.features.embedding import Embedder
from voxmine.features.integers import Product
from voxmine.learning import ChainEnsemble


@pytest.mark.parametrize("length", [160, 319, 320, 1248])
@pytest.mark.parametrize("level", ["lld", "deltas"])
def test_audio_shorter_than_any_window_has_a_defined_frame_for_each_whole_hop(length, level):
    frames = extract(tone(200)[:length], RATE, level=level)
    assert frames.index.to_numpy() == pytest.approx(0.005 + 0.01 * np.arange(length // 160))
    assert frames.iloc[:, 0].notna().all()


def test_no_mel_band_is_empty_in_telephone_audio():
    with pytest.warns(UserWarning, match="nothing lies above 4000 Hz"):
        frames = extract(speech(1)[::2], 8000, features="compare", level="lld").filter(regex="Rfilt|mfcc")
    assert (frames.shape[1], np.isfinite(frames.to_numpy()).all(), (frames.std() > 0).all()) == (40, True, True)


def test_memory_does_not_grow_with_a_recordings_length(tmp_path, monkeypatch):
    in_short_stretches(monkeypatch, in_memory=10_000)
    samples = speech(5)

    def peak(repeats):
        path = write_audio(tmp_path / "a.wav", np.tile(samples, repeats))
        tracemalloc.start()
        try:
            extract(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # imports and kernels
    assert peak(60) - peak(25) < 35 * samples.nbytes / 20  # both are over two of the longest blocks, a minute each


def test_exponent_notation_is_read_and_a_bad_cell_is_named_with_its_row_and_column(tmp_path):
    values, table = np.random.default_rng(0).normal(size=(60, 2)).round(2), tmp_path / "t.csv"
    frames, found = pd.DataFrame(values, pd.Index(np.repeat(["x", "y"], 30), name="name"), ["a", "b"]), []
    for notation in ("%.2f", "%.2E"):
        frames.to_csv(table, float_format=notation)
        stages.bags(table, out=tmp_path / "o.parquet", size=4, word_frames=1)
        found.append(pd.read_parquet(tmp_path / "o.parquet"))
    assert found[0].equals(found[1])
    table.write_text(table.read_text() + "y,1,-1.58E+\n")
    with pytest.raises(VoxmineError, match=r"t\.csv, frame 61: b holds '-1\.58E\+'"):
        stages.bags(table, out=tmp_path / "o.parquet", size=4)


def test_a_table_of_thousands_of_functionals_is_refused_as_frames(tmp_path):
    (table := tmp_path / "t.csv").write_text("".join(f"clip{n}{',0.5' * 6373}\n" for n in range(3)))
    with pytest.raises(VoxmineError, match="has 6,374 columns"):
        stages.bags(table, out=tmp_path / "o.parquet", size=5)


def test_bags_of_one_row_each_come_with_a_warning(tmp_path, caplog):
    table = write_table(tmp_path / "t.csv", {"name": list("abcdef"), "x": [3, 1, 4, 1, 5, 9], "y": [2, 7, 1, 8, 2, 8]})
    assert stages.bags(table, out=tmp_path / "o.parquet", size=2).rows == 6
    assert "Each clip has one row" in caplog.text


def test_every_onnx_session_is_given_both_thread_counts(monkeypatch):
    counts, session = [], onnxruntime.InferenceSession

    def watched(model, options, *rest, **more):
        counts.append((options.intra_op_num_threads, options.inter_op_num_threads))
        return session(model, options, *rest, **more)

    monkeypatch.setattr(onnxruntime, "InferenceSession", watched)
    Product(np.ones((2, 2), "float32"), None)
    with pytest.raises(VoxmineError, match="cannot be loaded"):
        Embedder(b"no model")
    assert counts == [(1, 1), (1, 1)]


@pytest.mark.parametrize(("text", "sound"), [(4000, None), (0, 4000), (4000, 10)])
def test_row_groups_are_capped_by_bytes(tmp_path, monkeypatch, text, sound):
    monkeypatch.setattr(export, "_GROUP_BYTES", 40_000)
    rng = np.random.default_rng(0)
    rows = pa.table({"text": [rng.bytes(text) for _ in range(50)]})
    schema = rows.schema.append(pa.field("audio", export.AUDIO)) if sound else rows.schema
    audio = [{"bytes": rng.bytes(sound), "path": "a.flac"} for _ in range(50)] if sound else None
    export.write_part(Store.at(tmp_path), "part.parquet", rows, schema, audio)
    file = pq.read_metadata(tmp_path / "part.parquet")
    assert file.num_rows == 50
    assert max(file.row_group(group).total_byte_size for group in range(file.num_row_groups)) < 45_000


def test_a_chain_gives_undefined_features_to_a_model_that_takes_them():
    missing = np.arange(120) % 2 == 0
    features, labels = np.where(missing, np.nan, np.arange(120.0))[:, None], np.column_stack([missing, ~missing])
    chain = ChainEnsemble(HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5), members=1)
    assert chain.fit(features, labels).score(features, labels) == 1


def test_very_many_rare_classes_stop_no_round(corpus, voices, tmp_path):
    oracle = write_table(tmp_path / "o.csv", truth_of(voices)[["file"]].assign(word=[f"w{n // 2}" for n in range(96)]))
    grown = stages.grow(corpus, attributes=["word:clip:class"], oracle=oracle, budget=12)
    assert grown.attributes[0].origins == {"human": 12, "model": 84}


def test_a_queue_is_spread_over_speakers_and_its_priority_is_no_confidence(corpus):
    stages.grow(corpus, attributes=["emotion"], budget=16)
    asked = pd.read_csv(io.StringIO(stages.questions(corpus)), dtype=str).merge(rows_of(corpus), on="clip_id")
    assert (len(asked), asked.speaker.value_counts(normalize=True).max() < 0.5) == (16, True)
    assert Corpus(corpus).read("questions/grow", QUESTIONS)["priority"].null_count == 0
    assert asked.emotion_confidence.isna().all()


def test_a_class_that_only_the_test_speaker_has_is_named_and_counts_as_missed(corpus, voices, tmp_path, caplog):
    truth = truth_of(voices)
    labels = truth[["file"]].assign(emotion=truth.emotion.mask(truth.index < 2, "bored"))
    stages.import_labels(corpus, write_table(tmp_path / "t.csv", labels))
    result = stages.evaluate(corpus, model="svm:complexity=0.01", labels=90)["emotion"]
    bored = result["confusion"][place := result["classes"].index("bored")]
    assert (sum(bored), bored[place]) == (2, 0)
    assert "emotion: only one fold's speakers have bored. " in caplog.text
