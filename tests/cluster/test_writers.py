"""A command that starts just as another ends."""

import json

import pytest

from voxmine.corpus import lease
from voxmine.corpus.corpus import writing
from voxmine.corpus.schemas import FILES


@pytest.mark.parametrize("begun", [False, True])
def test_the_last_commit_of_a_writer_that_is_being_watched_is_kept(tmp_path, monkeypatch, begun):
    with writing(tmp_path, create=True) as first:
        holder = json.loads((tmp_path / lease.NAME).read_text())
        first.log.commit(shards := first.store.write_shard("files", FILES, [{"path": "a"}]))
    (tmp_path / lease.NAME).write_text(json.dumps(holder | {"host": "another-host"}))
    entry = tmp_path / first.log.newest
    whole = entry.read_bytes()
    entry.write_bytes(b"") if begun else entry.unlink()

    def end(_):
        entry.write_bytes(whole)
        (tmp_path / lease.NAME).unlink()

    monkeypatch.setattr(lease.time, "sleep", end)
    with writing(tmp_path) as second:
        assert (second.log.shards("files"), second.interrupted) == (shards, False)
    assert (tmp_path / shards[0]).exists()
