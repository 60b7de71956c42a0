import time

import pytest
from support import read_export

from voxmine import stages
from voxmine.corpus.corpus import Corpus, writing
from voxmine.stages import compacting, counts, extracting


@pytest.fixture
def scattered(voices, tmp_path, monkeypatch):
    """A corpus with a shard for every few clips."""
    stages.harvest(tmp_path / "scattered", voices / "files.csv")
    with monkeypatch.context() as patch:
        patch.setattr(extracting, "_COST_A_SECOND", 0.2)
        patch.setattr(compacting, "MANY", 1000)
        stages.extract(tmp_path / "scattered")
    assert len(Corpus(tmp_path / "scattered").log.shards("features")) > compacting.MANY
    return tmp_path / "scattered"


def test_small_shards_are_merged_and_nothing_else_changes(scattered, corpus, monkeypatch):
    monkeypatch.setattr(compacting, "LARGE", 1_500_000)
    monkeypatch.setattr(compacting, "_SMALL", 4)
    assert stages.extract(scattered).new_clips == 0
    log = Corpus(scattered).log
    assert [len(log.shards(table)) for table in ("features", "clips", "parts")] == [1] * 3
    assert len(log.shards("fingerprints")) < 5
    assert 1 < len(log.shards("descriptors")) < 5
    assert sorted(str(path.relative_to(scattered)) for path in scattered.glob("tables/**/*.parquet")) == sorted(
        log.shards("")
    )
    for each in (scattered, corpus):
        stages.codebook(each, size=8)
        stages.export(each, each / "out", sets=["egemaps", "bags"], audio=False)
    assert read_export(scattered / "out").equals(read_export(corpus / "out"))


def test_a_merge_that_is_stopped_changes_nothing(scattered, monkeypatch):
    before, merge = Corpus(scattered).log.shards(""), compacting._merge

    def stopped(*arguments):
        merge(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(compacting, "_merge", stopped)
    with pytest.raises(KeyboardInterrupt):
        stages.extract(scattered)
    assert (Corpus(scattered).log.shards(""), stages.status(scattered).sets) == (before, {"egemaps": 96})


def test_a_reader_begins_again_if_shards_are_merged_under_it(scattered, monkeypatch):
    of, calls = counts.Counts.of, []

    def overtaken(catalogue):
        calls.append(calls or stages.extract(scattered))
        return of(catalogue)

    monkeypatch.setattr(counts.Counts, "of", overtaken)
    assert (stages.status(scattered).sets, len(calls)) == ({"egemaps": 96}, 2)


def test_results_that_outrun_a_slow_store_share_commits_and_none_is_lost(tmp_path, monkeypatch):
    shards = [f"tables/t/{number}.parquet" for number in range(500)]
    with writing(tmp_path, create=True) as opened:
        commit = opened.log.commit
        monkeypatch.setattr(opened.log, "commit", lambda *added: time.sleep(0.05) or commit(*added))
        with opened.log.committing() as add:
            for shard in shards:
                add([shard])
    assert (Corpus(tmp_path).log.shards("t"), len(list(tmp_path.glob("log/*"))) < 50) == (shards, True)
