import importlib
import itertools
import os
import signal
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
import threadpoolctl
from support import command, read_export, tone, write_audio

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.cluster.flight import Flight
from voxmine.cluster.guard import MOST_LOSSES
from voxmine.corpus.errors import VoxmineError
from voxmine.stages import extracting
from voxmine.stages.engine import Job, run_job


@pytest.fixture(scope="module")
def engine():
    with DaskEngine(workers=2) as engine:
        yield engine


def test_a_cluster_gives_the_same_data_set_as_one_process(engine, voices, tmp_path):
    for name, chosen in (("here", None), ("there", engine)):
        stages.run(
            tmp_path / name,
            voices / "files.csv",
            attributes=["emotion"],
            oracle=voices / "truth.csv",
            budget=16,
            size=32,
            engine=chosen,
        )
    assert read_export(tmp_path / "here/export").equals(read_export(tmp_path / "there/export"))


def test_workers_are_single_threaded_and_everything_listens_on_loopback(engine):
    def threads(_):
        return os.getpid(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    for pid, counts in run_job(engine, Job("probe", 4, "items", 100), threads, range(4)):
        assert (pid != os.getpid(), counts) == (True, {1})
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    assert {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"} == {
        "127.0.0.1"
    }
    with urllib.request.urlopen(engine.client.dashboard_link) as page:
        assert b"Dask" in page.read()


def test_a_running_cluster_can_be_joined(engine, corpus):
    done = command("extract", corpus, "--set", "gemaps", "--scheduler", engine.client.scheduler.address)
    assert ("96 measured now" in done.stdout, "/voxmine" in done.stderr) == (True, True)


def risky(engine, work, count=9):
    """The results, with each culprit as its reason."""
    job = Job("risky", count, "items", 3, patience=lambda _: 0)
    results = run_job(engine, job, work, range(count), set_aside=lambda item, culprit: [(item, culprit.reason)])
    return {item for result in results for item in result}


@pytest.mark.parametrize(("reason", "where"), [("crashed", "workers"), ("hung", "workers"), ("hung", "here")])
def test_an_item_that_kills_or_hangs_its_worker_is_singled_out(engine, monkeypatch, reason, where):
    def work(batch):
        for item in batch:
            if item == 4:
                os.kill(os.getpid(), signal.SIGSEGV) if reason == "crashed" else time.sleep(600)
        return batch[:]

    monkeypatch.setenv("VOXMINE_PATIENCE", "2" if reason == "hung" else "100")
    assert risky(engine if where == "workers" else DaskEngine(), work) == {0, 1, 2, 3, (4, reason), 5, 6, 7, 8}


def test_a_lost_worker_is_not_a_bad_item(engine, tmp_path):
    def work(batch):
        """One item's worker is killed, and then twice the process that it is isolated in."""
        for item in batch:
            if item == 4 and (deaths := len(list(tmp_path.iterdir()))) < 3:
                (tmp_path / str(deaths)).touch()
                os.kill(os.getpid(), signal.SIGTERM if deaths == 1 else signal.SIGKILL)
        return batch[:]

    assert (risky(engine, work), len(list(tmp_path.iterdir()))) == (set(range(9)), 3)


def test_an_isolated_batch_ends_with_its_worker():
    work = "lambda _: (os.kill(os.getppid(), 9), time.sleep(60))"
    code = f"import os, time, voxmine.cluster.guard as guard; guard.isolated({work}, [0], [60])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30, check=False).stderr == b""


def test_only_a_few_batches_are_in_flight(engine):
    drawn, ahead = itertools.count(), []
    items = (ahead.append(next(drawn)) for _ in range(60))
    for done, _ in enumerate(run_job(engine, Job("many", 60, "items", 60), len, items)):
        assert len(ahead) - done <= 4
    assert done == 59


def test_long_recordings_go_first_and_batches_are_sized_by_duration(tmp_path, monkeypatch):
    for number, seconds in enumerate([2] * 8 + [15, 2, 25]):
        write_audio(tmp_path / f"audio/{number:02}.wav", tone(100 + number, seconds))
    stages.harvest(tmp_path / "corpus", tmp_path / "audio")
    monkeypatch.setattr(extracting, "_COST_A_SECOND", 0.13)
    seen, measure = [], extracting.measure
    monkeypatch.setattr(extracting, "measure", lambda r, batch: seen.append(batch) or measure(r, batch))
    stages.extract(tmp_path / "corpus", segment="none")
    assert [[int(each.seconds) for each in batch] for batch in seen] == [[25], [15], [2] * 4, [2] * 4, [2]]


def test_no_batch_is_added_beside_one_that_is_on_its_last_tries(engine):
    drawn = list[int]()

    def batches():
        for number in range(8):
            drawn.append(number)
            yield [number]

    flight = Flight(engine.client, Job("last", 9, "items", 9), len, None, 60)
    flight._send([-1], MOST_LOSSES - 1)
    results = flight.results(batches())
    assert (next(results)[0], drawn[:], len(list(results))) == ([-1], [], 8)


def test_a_worker_that_lacks_voxmine_is_reported_and_lives(engine, monkeypatch):
    class Absent:
        def __init__(self, *_):
            pass

        def __reduce__(self):
            return importlib.import_module, ("absent_voxmine",)

    monkeypatch.setattr("voxmine.cluster.flight.Task", Absent)
    with pytest.raises(VoxmineError, match=r"A worker cannot run this voxmine .*absent_voxmine"):
        list(run_job(engine, Job("absent", 1, "items", 1), len, [0]))


def test_a_users_mistake_on_a_worker_reaches_the_user(engine):
    def work(_):
        raise VoxmineError("as it was raised")

    with pytest.raises(VoxmineError, match="as it was raised"):
        list(run_job(engine, Job("wrong", 1, "items", 1), work, [0]))


def test_an_engine_can_be_entered_again(engine):
    again = DaskEngine(scheduler=engine.client.scheduler.address)
    for _ in range(2):
        with again:
            assert list(run_job(again, Job("again", 1, "items", 1), len, [0])) == [1]


def test_small_jobs_start_no_cluster():
    with DaskEngine() as engine:
        assert list(run_job(engine, Job("small", 1, "items", 0.5), lambda _: os.getpid(), [0])) == [os.getpid()]
