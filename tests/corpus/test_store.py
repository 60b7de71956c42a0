import dataclasses
import json
import re
import shutil
import socket
import subprocess
import sys
import threading

import duckdb
import numpy as np
import pytest
from support import ROOT

from voxmine.corpus import lease, schemas
from voxmine.corpus.attributes import Attribute
from voxmine.corpus.corpus import Corpus, writing
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.settings import changed
from voxmine.corpus.votes import Vote, append_votes, journal


def write(corpus, item):
    return corpus.store.write_shard("problems", schemas.PROBLEMS, [{"item": item}])


def items(path):
    return sorted(Corpus(path).read("problems", schemas.PROBLEMS)["item"].to_pylist())


def test_only_committed_shards_count_and_the_rest_are_swept(tmp_path):
    def killed_job():
        with writing(tmp_path, create=True) as corpus:
            corpus.log.commit(write(corpus, "once"))
            write(corpus, "once")  # the same work, run twice
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        killed_job()
    assert (items(tmp_path), len(list(tmp_path.glob("tables/problems/*")))) == (["once"], 2)
    (tmp_path / "tables" / "mine.txt").write_text("not ours")
    with writing(tmp_path):
        assert len(list(tmp_path.glob("tables/problems/*"))) == 1
    assert (tmp_path / "tables" / "mine.txt").exists()


def test_a_commit_that_was_cut_short_counts_for_nothing(tmp_path):
    with writing(tmp_path, create=True) as corpus:
        corpus.log.commit(write(corpus, "a"))
        corpus.log.commit(write(corpus, "b"))
    last = max((tmp_path / "log").iterdir())
    last.write_bytes(last.read_bytes()[:-9])
    with writing(tmp_path) as corpus:
        corpus.log.commit(write(corpus, "c"))
    assert items(tmp_path) == ["a", "c"]


def test_a_log_with_a_hole_is_refused_and_nothing_is_swept(tmp_path):
    with writing(tmp_path, create=True) as corpus:
        for item in "ab":
            corpus.log.commit(write(corpus, item))
    (tmp_path / "log" / "000000001.json").unlink()
    with pytest.raises(VoxmineError, match=r"000000001\.json is missing"), writing(tmp_path):
        pass
    assert len(list(tmp_path.glob("tables/problems/*"))) == 2


def test_the_documented_query_reads_what_is_committed_across_snapshots(tmp_path, monkeypatch):
    with writing(tmp_path / "corpus", create=True) as corpus:
        for number in range(130):
            corpus.log.commit(write(corpus, str(number)), corpus.log.shards("problems")[:1] if number % 3 == 0 else [])
        write(corpus, "uncommitted")
        assert any(json.loads(path.read_text())["snapshot"] for path in (tmp_path / "corpus/log").iterdir())
        monkeypatch.chdir(tmp_path / "corpus")
        query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/corpus.md").read_text(), re.DOTALL)[1]
        found = duckdb.connect().execute(query.replace("features/egemaps-", "problems/")).fetchall()
    assert sorted(row[0] for row in found) == items(tmp_path / "corpus") == sorted(map(str, range(43, 130)))


def test_one_command_writes_at_a_time_while_answers_go_on(tmp_path):
    with writing(tmp_path / "a", create=True):
        with pytest.raises(VoxmineError, match="is writing to"), writing(tmp_path / "a"):
            pass
        append_votes(Corpus(tmp_path / "a").store, [Vote("emotion", "sad", "answer", "me", "", "r")])
        with writing(shutil.copytree(tmp_path / "a", tmp_path / "copy")) as copy:
            assert len(journal(copy.store)) == 1


def test_a_killed_writer_blocks_nobody(tmp_path):
    code = "import os, voxmine.corpus.corpus as c\nwith c.writing('.', create=True): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False)
    assert (tmp_path / lease.NAME).exists()
    with writing(tmp_path):
        pass
    assert not (tmp_path / lease.NAME).exists()


def test_a_writer_on_another_host_is_waited_out_only_if_it_is_dead(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL", 0.2)
    with writing(tmp_path, create=True):
        held = (tmp_path / lease.NAME).read_bytes()
        monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
        with pytest.raises(VoxmineError, match="is writing to"), writing(tmp_path):
            pass
    (tmp_path / lease.NAME).write_bytes(held)
    with writing(tmp_path):
        assert json.loads((tmp_path / lease.NAME).read_text())["host"] == "another-host"


def test_a_writer_that_was_taken_for_dead_can_commit_no_more(tmp_path):
    with writing(tmp_path, create=True) as first:
        (tmp_path / lease.NAME).unlink()
        with writing(tmp_path) as second:
            second.log.commit(write(second, "second"))
        with pytest.raises(VoxmineError, match="Another command"):
            first.log.commit(write(first, "first"))
        first.log = Corpus(tmp_path).log
    assert items(tmp_path) == ["second"]


def test_votes_from_many_threads_all_arrive(tmp_path):
    with writing(tmp_path, create=True) as corpus:
        pass
    votes = [[Vote("a", str(number), "answer", "me", "", "r")] for number in range(20)]
    threads = [threading.Thread(target=append_votes, args=(corpus.store, vote)) for vote in votes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(map(int, journal(corpus.store)["value"].to_pylist())) == list(range(20))


def test_a_folder_with_other_things_is_refused(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(VoxmineError, match=r"already holds thesis\.tex"), writing(tmp_path, create=True):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_record_round_trips_and_only_the_kinds_that_are_expected_are_made(tmp_path):
    kind = dataclasses.make_dataclass("Kind", ["arrays", "name"])
    with writing(tmp_path, create=True) as corpus:
        record = kind((np.eye(2, 3), np.empty((0, 4)), np.arange(3)), "x")
        (shard,) = corpus.store.write_record("m", record, {"n": 1})
        (eye, none, whole), name = vars(corpus.store.read_record(shard, [kind])).values()
        assert (corpus.store.read_header(shard)["n"], name, none.shape) == (1, "x", (0, 4))
        assert (eye.tolist(), whole.tolist(), whole.dtype) == (np.eye(2, 3).tolist(), [0, 1, 2], int)
        with pytest.raises(KeyError, match="Kind"):
            corpus.store.read_record(shard, [])


def test_recording_settings_keeps_the_users_comments(tmp_path):
    text = "format = 1\n\n# ours\n[attributes.age]  # in years\nguess = false\n\n[grow]\nbudget = 5  # for now\n"
    (tmp_path / "voxmine.toml").write_text(text, encoding="utf-8-sig")
    with writing(tmp_path) as corpus:
        corpus.record(grow=changed(corpus.settings.grow, seed=3))
    assert all(comment in (tmp_path / "voxmine.toml").read_text() for comment in ("# ours", "# in years", "# for now"))
    settings = Corpus(tmp_path).settings
    assert (settings.grow.seed, settings.attributes) == (3, (Attribute("age", "speaker", "number", guess=False),))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "has format 2.*Upgrade"),
        ("format = 1\n[grow\n", "not valid TOML.*line 2"),
        ("format = 1\n[grow]\nbudgit = 3", "budgit.*grow"),
        ("format = 1\n[extract]\nsegment = 'all'", "'all'.*extract.segment"),
        ("format = 1\n[[sources]]\nname = '../x'\nlocation = 'a'", "sources"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, message):
    (tmp_path / "voxmine.toml").write_text(text)
    with pytest.raises(VoxmineError, match=message):
        Corpus(tmp_path)
