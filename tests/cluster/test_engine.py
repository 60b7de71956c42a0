import os
import signal
import subprocess
import time
import urllib.request

import psutil
import pytest
import threadpoolctl
from support import VOXMINE, command, read_export, rows_of

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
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
    assert ("96 measured now" in done.stdout, engine.client.dashboard_link in done.stderr) == (True, True)


def test_an_item_that_kills_its_worker_is_singled_out(engine):
    def work(batch):
        if 5 in batch:
            os.kill(os.getpid(), signal.SIGKILL)
        return list(batch)

    results = run_job(engine, Job("risky", 9, "items", 3), work, range(9), if_lost=lambda item: [-item])
    assert sorted(item for result in results for item in result) == [-5, 0, 1, 2, 3, 4, 6, 7, 8]


def test_a_users_mistake_on_a_worker_reaches_the_user(engine):
    def work(_):
        raise VoxmineError("as it was raised")

    with pytest.raises(VoxmineError, match="as it was raised"):
        list(run_job(engine, Job("wrong", 1, "items", 1), work, [0]))


def test_small_jobs_start_no_cluster():
    with DaskEngine() as engine:
        assert list(run_job(engine, Job("small", 1, "items", 0.5), lambda _: os.getpid(), [0])) == [os.getpid()]


@pytest.mark.parametrize("stop", ["ctrl-c", "terminate", "kill"])
def test_a_stopped_job_leaves_no_process_and_a_rerun_completes_it(voices, tmp_path, stop):
    spans = [f"{path},{start / 20}" for path in sorted(voices.glob("*.flac")) for start in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["file,start", *spans]))
    stages.harvest(corpus := tmp_path / "corpus", tmp_path / "t.csv")
    job = psutil.Popen(
        [VOXMINE, "extract", corpus, "--workers=2", "--segment=none", "--set=egemaps", "--set=compare"],
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not Corpus(corpus).log.shards("clips"):
        assert job.poll() is None
        time.sleep(0.02)
    workers = job.children(recursive=True)
    {"ctrl-c": lambda: os.killpg(job.pid, signal.SIGINT), "terminate": job.terminate, "kill": job.kill}[stop]()
    messages = job.communicate(timeout=60)[1]
    alive = psutil.wait_procs(workers, timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert stop == "kill" or (job.returncode, "Traceback" in messages) == (130, False)
    assert 0 < stages.extract(corpus).new_clips < len(spans)
    rows = rows_of(corpus, sets=["egemaps"])
    assert (len(rows), rows.clip_id.is_unique, rows.loudness_sma3_amean.notna().all()) == (len(spans), True, True)
