import fsspec
import pytest
from moto.server import ThreadedMotoServer
from support import read_export

from voxmine import stages
from voxmine.corpus.corpus import Corpus, writing
from voxmine.corpus.errors import VoxmineError


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (
            settings | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
        ).items():
            patch.setenv(name, value)
        fsspec.filesystem("s3").mkdir("speech")
        yield "s3://speech"
    server.stop()


def test_a_corpus_on_s3_gives_the_same_rows_as_one_on_disk(bucket, voices, tmp_path):
    for corpus in (f"{bucket}/corpus", tmp_path / "corpus"):
        stages.run(
            corpus, voices / "files.csv", attributes=["emotion"], oracle=voices / "truth.csv", budget=12, size=16
        )
    assert stages.run(f"{bucket}/corpus").extracted.new_clips == 0
    fsspec.filesystem("s3").get(f"{bucket}/corpus/export", str(tmp_path / "fetched"), recursive=True)
    assert sorted(path.name for path in (tmp_path / "fetched").iterdir()) == ["README.md", "croissant.json", "data"]
    assert read_export(tmp_path / "fetched").equals(read_export(tmp_path / "corpus" / "export"))


def test_of_two_writers_on_s3_only_one_commits(bucket):
    with (
        writing(f"{bucket}/busy", create=True),
        pytest.raises(VoxmineError, match="is writing"),
        writing(f"{bucket}/busy"),
    ):
        pass
    first, second = Corpus(f"{bucket}/busy"), Corpus(f"{bucket}/busy")
    first.log.commit()
    with pytest.raises(VoxmineError, match="Another command"):
        second.log.commit()


def test_a_bucket_is_harvested_into_a_corpus_on_s3_and_again_where_it_changed(bucket, tracks, tmp_path):
    fs, corpus = fsspec.filesystem("s3"), f"{bucket}/harvested"
    fs.pipe({f"{bucket}/raw/{track.speaker}/{track.name}": track.data for track in tracks[:3]})
    fs.pipe(f"{bucket}/raw/notes.txt", b"not audio")
    assert stages.harvest(corpus, f"{bucket}/raw", pattern="{speaker}/*").problems == []
    fs.pipe(f"{bucket}/raw/01/{tracks[2].name}", tracks[3].data)
    assert stages.harvest(corpus).fetched.items == 1
    assert sorted(fs.cat(fs.find(f"{corpus}/audio")).values()) == sorted(tracks[n].data for n in (0, 1, 3))
    stages.extract(corpus)
    stages.export(corpus, tmp_path / "out")
    rows = read_export(tmp_path / "out")
    assert (list(rows.speaker), rows.audio.notna().all(), stages.status(corpus).problems) == (
        ["00", "00", "01"],
        True,
        [],
    )
