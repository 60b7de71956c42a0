import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff
from support import command, rows_of, truth_of, write_table

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.features import BagOfWords
from voxmine.stages.counting import load_codebook

NAMES = ["007", "b c", "d"]
FRAMES = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)).round(4), columns=["F0", "mfcc[1]", "mfcc[2]"])
TABLE = pd.concat(
    [pd.DataFrame({"name": np.repeat(NAMES, 300), "frameTime": np.tile(np.arange(300) / 100, 3)}), FRAMES], axis=1
)
TABLE.loc[5, "F0"] = np.nan
EXPECTED = BagOfWords(8).fit_transform([rows.iloc[:, 2:] for _, rows in TABLE.groupby("name")]).toarray()
ARFF = "@relation x\n% a note\n@attribute name string\n@ATTRIBUTE frameIndex numeric\n@attribute frameTime numeric\n"
ARFF += "@attribute F0 numeric\n@attribute 'mfcc[1]' real\n@attribute mfcc[2] numeric\n"
ARFF += "@attribute class numeric\n\n@data\n\n"
QUOTED = TABLE.assign(name="'" + TABLE.name + "'")
NUMBERED = QUOTED.assign(i=np.tile(np.arange(300), 3))[["name", "i", *TABLE.columns[1:]]]
STARTS = pd.to_timedelta(TABLE.frameTime, "s")
DURATIONS = TABLE.iloc[:, 2:].set_index([TABLE.name.rename("file"), STARTS.rename("start"), STARTS.rename("end")])


def bags_of(path, **options):
    stages.bags(path, out=path.with_name("out.parquet"), **options)
    return pd.read_parquet(path.with_name("out.parquet"))


def binary(write):
    write(file := io.BytesIO(), index=False)
    return file.getvalue()


SAVED = {
    "commas": TABLE.to_csv(index=False),
    "with an index": TABLE.to_csv(),
    "opensmile": QUOTED.to_csv(index=False, sep=";"),
    "no header": QUOTED.to_csv(index=False, sep=";", header=False),
    "no header or time": TABLE.drop(columns="frameTime").to_csv(index=False, header=False),
    "german": "Stimmen;;;;\r\n\r\n"
    + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    + ";;;;\r\n",
    "utf-16": TABLE.rename(columns=str.upper).to_csv(index=False, sep="\t").encode("utf-16"),
    "joined": "\ufeff" + "\n".join(rows.to_csv(index=False) for _, rows in TABLE.groupby("name")),
    "interleaved": TABLE.sort_values("frameTime", kind="stable").to_csv(index=False),
    "with a rating": TABLE.assign(arousal=np.repeat([1, 2, 1], 300), note="x").to_csv(index=False),
    "arff": ARFF
    + QUOTED.assign(i=1, c=None)[["name", "i", *TABLE.columns[1:], "c"]].to_csv(index=False, header=False, na_rep="?"),
    "parquet": binary(TABLE.to_parquet),
    "an index read back": TABLE.rename_axis("Unnamed: 0").to_csv(),
    "parquet with an index": TABLE.set_axis(np.arange(900) ** 2).to_parquet(),
    "the opensmile package": DURATIONS.to_csv(),
    "the opensmile package, as parquet": DURATIONS.to_parquet(),
    "opensmile, no header": NUMBERED.to_csv(index=False, sep=";", header=False),
    "r": TABLE.to_csv(index_label=False),
    "a year in the title": "Study,2024,,,\n" + TABLE.to_csv(index=False),
    "units": TABLE.to_csv(index=False).replace("\n", "\n,s,Hz,dB,dB\n", 1),
    "other headers": TABLE.rename(columns={"name": "take", "frameTime": "Time (s)"}).to_csv(),
    "numbered columns": TABLE.set_axis(["take", "time", 0, 1, 2], axis=1).to_csv(index=False),
    "typeset": TABLE.to_csv(index=False).replace("-", "\u2212").replace(",,", ",--undefined--,"),
    "arff in double quotes": ARFF
    + NUMBERED.assign(name=TABLE.name, c="?").to_csv(index=False, header=False, quoting=csv.QUOTE_NONNUMERIC),
    "xlsx": binary(TABLE.to_excel),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_of_frames_gives_the_same_bags_however_it_was_saved(way, tmp_path):
    (path := tmp_path / "frames").write_bytes(SAVED[way].encode() if isinstance(SAVED[way], str) else SAVED[way])
    bags = bags_of(path, size=8)
    assert (bags.file.tolist(), bags.end.tolist()) == (NAMES, [3, 3, 3])
    assert bags.iloc[:, 3:].to_numpy() == pytest.approx(EXPECTED, abs=1e-4)


@pytest.mark.parametrize("labels", [["x", "y y", "x"], [0, 1, 0], [1, 1, 1], ["10", "01", "1"]])
@pytest.mark.parametrize("header", [True, False])
def test_a_class_is_carried_over_and_is_never_a_descriptor(labels, header, tmp_path):
    TABLE.assign(label=np.repeat(labels, 300)).to_csv(path := tmp_path / "t.csv", index=False, header=header)
    bags = bags_of(path, size=8)
    assert (bags["class"].tolist(), bags.iloc[:, 3:-1].to_numpy()) == (
        list(map(str, labels)),
        pytest.approx(EXPECTED, abs=1e-4),
    )
    stages.bags(path, out=tmp_path / "out.arff", size=8, per_class="class")
    text = (tmp_path / "out.arff").read_text().replace("'file' string", "file {'007','b c','d'}")
    assert arff.loadarff(io.StringIO(text))[0]["class"].astype(str).tolist() == list(map(str, labels))


@pytest.mark.parametrize(("labels", "ending"), [("xyx", ",\n"), ("121", ",\n"), (["", "1", "2"], "\n")])
def test_a_separator_that_ends_every_row_hides_no_class(labels, ending, tmp_path):
    text = TABLE.assign(label=np.repeat(list(labels), 300)).to_csv(index=False, header=False)
    (path := tmp_path / "t.csv").write_text(text.replace("\n", ending))
    assert bags_of(path, size=8)["class"].fillna("").tolist() == list(labels)


def test_a_saved_codebook_applies_to_other_tables_and_windows_and_continues(tmp_path):
    path, book = write_table(tmp_path / "t.csv", TABLE), tmp_path / "book.parquet"
    command("bags", path, "-o", tmp_path / "all.csv", "--size", 8, "--no-log", "--word-frames", 1, "--save", book)
    last = write_table(tmp_path / "last.csv", TABLE[600:].iloc[:, ::-1].assign(arousal=3))
    whole = pd.read_csv(tmp_path / "all.csv").iloc[2, 3:].to_numpy(float)
    windows = bags_of(last, codebook=book, window=1, step=0.5)
    assert windows.start.tolist() == [0, 0.5, 1, 1.5, 2]
    assert windows.iloc[::2, 3:].sum().to_numpy() == pytest.approx(whole, rel=1e-4)
    bags_of(last, codebook=book, update=True, save=book)
    assert BagOfWords.load(book).codebook_.books[0].words.mass.sum() == pytest.approx(1200)
    with pytest.raises(VoxmineError, match=r"for 3 descriptors .* without F0"):
        bags_of(write_table(last, TABLE.rename(columns={"F0": "jitter"})), codebook=book)


def test_a_rating_is_no_descriptor_where_each_clip_has_its_own_table(tmp_path):
    parts = [rows.assign(arousal=n) for n, (_, rows) in enumerate(TABLE.groupby("name"))]
    tables = [write_table(tmp_path / f"{n}.csv", rows) for n, rows in enumerate(parts)]
    stages.bags(*tables, out=tmp_path / "o.parquet", size=8)
    assert pd.read_parquet(tmp_path / "o.parquet").iloc[:, 3:].to_numpy() == pytest.approx(EXPECTED, abs=1e-4)


def test_names_with_leading_zeros_and_descriptors_that_are_mostly_undefined_keep_their_meaning(tmp_path):
    (path := tmp_path / "t.csv").write_text("take,a,b\n007,nan,nan\n007,-inf,1\n08,-inf,2\n08,-inf,3\n08,1,4\n08,2,5\n")
    assert bags_of(path, size=2, word_frames=1, save=tmp_path / "book").file.tolist() == ["007", "08"]
    assert BagOfWords.load(tmp_path / "book").codebook_.descriptors == ("a", "b")


def test_a_first_frame_that_counts_from_zero_is_no_header(tmp_path):
    (path := tmp_path / "t.csv").write_text("name,a,b,c\nx,0,1,2\nx,5,3,1\nx,2,2,7\n")
    assert bags_of(path, size=2, word_frames=1).end.tolist() == [0.03]


def test_a_name_whose_time_starts_again_is_another_clip(tmp_path):
    bags = bags_of(write_table(tmp_path / "t.csv", TABLE.assign(name="unknown")), size=8)
    assert bags.iloc[:, 3:].to_numpy() == pytest.approx(EXPECTED, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "not a table of frames"),
        ("name,a\nx,1\nx,2\nx,oops\n", {}, "a holds 'oops'"),
        ("name,a\nx,1\nx,2\nx,1,2\n", {}, "Expected 2 columns"),
        ("name,a,A\nx,1,2\n", {}, "two columns named"),
        ("name,time,a\nx,0,1\nx,2,2\nx,1,3\n", {}, "times of x go backwards"),
        ("name,time,a\nx,0,1\ny,,2\n", {}, "a frame of y has no time"),
        ("name,a,b\nx,1,2\n,3,4\n", {}, "frame 2 has no name"),
        ("name;a;b\nx;1.200,5;2\nx;1.200,5;4\n", {}, "a holds '1.200,5'"),
        ("name,a,class\nx,1,p\nx,2,q\n", {}, "has the classes p, q"),
        (ARFF + "{0 'a', 3 1}\n", {}, "sparse ARFF"),
        ("name,a\nx,1\nx,2\nTotal,3\n", {}, "a row 'Total'"),
        ("1," * 2000 + "1\n", {}, "has 2,001 columns"),
        ("name,a\nx,1\nx," + "1" * 50_000 + "x\n", {}, "a holds '111"),
        ("name,a\né,1\n", {}, "not UTF-8"),
        (SAVED["commas"], {"size": 5000}, "5,000 words needs"),
        (SAVED["commas"], {"codebook": "x", "size": 4}, "has its own settings"),
        (SAVED["commas"], {"window": 1, "step": 1e-9}, "far more windows"),
        (SAVED["commas"], {"per_class": "class"}, "no clip with a class"),
    ],
    ids=range(18),
)
def test_a_table_that_cannot_be_used_gets_a_message(text, options, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(VoxmineError, match=message):
        bags_of(tmp_path / "t.csv", **options)


def bags_in(corpus):
    return rows_of(corpus, sets=["bags"]).set_index("source").filter(regex=r"word\d|:")


def book_of(corpus):
    return load_codebook((opened := Corpus(corpus)).store, opened.log.shards("codebooks")[0])


def test_workers_learn_the_same_codebook_and_new_audio_gets_the_same_bag(corpus, voices, tmp_path):
    options = {"size": 64, "word_frames": 1, "ngrams": 2, "idf": True, "stop_words": 4, "norm": "frames"}
    stages.codebook(other := shutil.copytree(corpus, tmp_path / "other"), **options)
    with DaskEngine(workers=2) as engine:
        assert stages.codebook(corpus, engine=engine, **options).words == 120
    assert bags_in(corpus).equals(bags_in(other))
    assert not list(corpus.glob("tables/samples/*"))
    stages.features(voices / "00-00.flac", out=tmp_path / "o.parquet", set="bags", corpus=corpus)
    assert pd.read_parquet(tmp_path / "o.parquet").iloc[0, 3:].tolist() == bags_in(corpus).loc["00-00.flac"].tolist()


def test_words_go_on_learning_when_asked_or_once_the_clips_double_and_stay_near_where_they_were(voices, tmp_path):
    corpus, files = tmp_path / "corpus", truth_of(voices)[["file"]].sample(frac=1, random_state=0)

    def words_after(count, **options):
        stages.harvest(corpus, write_table(tmp_path / "some.csv", files[:count]))
        stages.extract(corpus, bags=False)
        return stages.codebook(corpus, **options), book_of(corpus).books[0].words.centres

    _, before = words_after(40, size=32, split=1)
    assert not stages.codebook(corpus, update=True).trained
    assert np.array_equal(words_after(48)[1], before)
    for count, options in ((48, {"update": True}), (96, {})):
        bagged, words = words_after(count, **options)
        assert vars(bagged) == {"words": 32, "trained": True, "new_bags": count}
        moved, before = np.linalg.norm(words[:, None] - before, axis=2), words
        assert np.mean(moved.argmin(axis=1) == np.arange(32)) > 0.9
        assert moved.diagonal().min() > 0


def test_words_per_class_know_only_the_train_split_and_never_flatter_a_test(corpus, voices, tmp_path):
    rows, truth = rows_of(corpus), truth_of(voices).set_index("name")
    labels = pd.DataFrame(
        {"file": truth.file[rows.source].to_numpy(), "emotion": truth.emotion[rows.source].to_numpy()}
    )
    stages.import_labels(
        corpus,
        write_table(tmp_path / "l.csv", labels.assign(emotion=labels.emotion.where(rows.split == "train", "held"))),
    )
    stages.codebook(corpus, per_class="emotion", size=48)
    opened = Corpus(corpus)
    assert opened.store.read_header(opened.log.shards("codebooks")[0])["classes"] == sorted(set(truth.emotion))
    for stage in (stages.evaluate, stages.grow):
        with pytest.raises(VoxmineError, match="learnt from the labels of emotion"):
            stage(corpus, attributes=["emotion"], sets=["bags"])
    stages.grow(corpus, attributes=["emotion"])
    assert list((opened := Corpus(corpus)).store.read_header(opened.log.shards("models")[0])["sets"]) == ["egemaps"]


def test_bags_follow_their_clips_texts_and_stay_out_of_an_anonymous_export(voices, tmp_path):
    corpus, table = tmp_path / "corpus", truth_of(voices)[:3][["file"]].assign(text=["Yes, yes", "no", None])
    stages.run(corpus, write_table(tmp_path / "t.csv", table), text=True, character_ngrams=0, log=False, size=4)
    assert bags_in(corpus).filter(like="text:").to_dict("list") == {"text:no": [0, 1, 0], "text:yes": [2, 0, 0]}
    assert not stages.codebook(corpus).trained
    write_table(tmp_path / "t.csv", table.fillna("no"))
    stages.run(corpus)
    assert bags_in(corpus)["text:no"].tolist() == [0, 1, 1]
    stages.features(tmp_path / "t.csv", out=tmp_path / "o.parquet", set="bags", corpus=corpus)
    assert np.array_equal(pd.read_parquet(tmp_path / "o.parquet").iloc[:, 3:], bags_in(corpus))
    with pytest.raises(VoxmineError, match="anonymous export has no text"):
        rows_of(corpus, sets=["bags"], anonymous=True)
