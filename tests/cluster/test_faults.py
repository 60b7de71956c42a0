"""Whole commands that are stopped, killed, or run out of disk."""

import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from standins import StandIn
from support import ROOT, VOXMINE, command, many_spans, patched, read_export, rows_of, until

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.schemas import ITEMS

MEASURING = "--segment=none", "--set=egemaps", "--set=compare", "--keep-reposts", "--no-guess-speakers"
# Dies in the middle of writing its Nth file.
DYING = """
import contextlib, itertools, os, sys
from voxmine.app.main import main
from voxmine.corpus.store import Store

create, count, last = Store.create, itertools.count(1), int(sys.argv.pop(1))

@contextlib.contextmanager
def dying(*arguments):
    with create(*arguments) as file:
        yield file
        if "lease" not in arguments[1] and next(count) == last:
            file.truncate(file.tell() // 2)
            os.kill(os.getpid(), 9)

Store.create = dying
sys.exit(main())
"""


def started(corpus, *words):
    """An extraction that has committed some of its work."""
    job = psutil.Popen(
        [VOXMINE, "extract", corpus, *MEASURING, *words], start_new_session=True, stderr=subprocess.PIPE, text=True
    )
    until(lambda: Corpus(corpus).log.shards("clips") or job.poll() is not None)
    assert job.poll() is None, job.stderr.read()
    return job


@pytest.fixture
def waiting(voices, tmp_path):
    stages.harvest(tmp_path / "corpus", many_spans(voices, tmp_path))
    return tmp_path / "corpus"


def assert_whole(corpus):
    rows = rows_of(corpus, sets=["egemaps"])
    assert (len(rows), rows.clip_id.is_unique, rows.loudness_sma3_amean.notna().all()) == (96 * 20, True, True)
    assert stages.status(corpus).problems == []


@pytest.mark.parametrize("stop", ["ctrl-c", "terminate", "kill"])
def test_a_stopped_job_leaves_no_process_and_a_rerun_completes_it(waiting, stop):
    job = started(waiting, "--workers=2")
    workers = job.children(recursive=True)
    {"ctrl-c": lambda: os.killpg(job.pid, signal.SIGINT), "terminate": job.terminate, "kill": job.kill}[stop]()
    messages = job.communicate(timeout=60)[1]
    alive = psutil.wait_procs(workers, timeout=30)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert stop == "kill" or (job.returncode, "Traceback" in messages) == (130, False), messages
    assert 0 < stages.extract(waiting).new_clips < 96 * 20
    assert_whole(waiting)


def test_killed_workers_cost_nothing_and_a_second_command_is_refused(waiting):
    job = started(waiting, "--workers=2")
    job.suspend()
    for worker in job.children(recursive=True):
        if any(connection.status == "LISTEN" for connection in worker.net_connections()):
            worker.kill()
    assert f"Process {job.pid}" in command("extract", waiting, status=2).stderr
    job.resume()
    messages = job.communicate(timeout=120)[1]
    assert (job.returncode, "Traceback" in messages) == (0, False), messages
    assert_whole(waiting)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler of its own, and a way to give it a worker."""
    dask, file, processes = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json", []

    def start(role, *wrapper, **options):
        words = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}"
        words += ("--port=0",) if role == "scheduler" else ("--nthreads=1", "--no-nanny")
        log = tmp_path / f"{len(processes)}.log"
        with log.open("w") as messages:
            processes.append(subprocess.Popen([*wrapper, *dask, role, *words], stderr=messages, **options))
        until(lambda: "Registered to" in log.read_text() or "dashboard at" in log.read_text() * (role == "scheduler"))

    start("scheduler")
    address = until(lambda: file.exists() and file.read_text().partition('"address": "')[2].partition('"')[0])
    yield address, start, processes[0]
    for process in processes:
        process.kill()
        process.wait()


def test_a_killed_scheduler_stops_the_job_and_loses_nothing(waiting, cluster):
    address, start, scheduler = cluster
    assert "no worker for 1 s" in command("extract", waiting, "--scheduler", address, "--max-wait=1s", status=1).stderr
    start("worker")
    job = started(waiting, "--scheduler", address)
    scheduler.kill()
    messages = job.communicate(timeout=120)[1]
    assert (job.returncode, "scheduler has gone" in messages, "Traceback" in messages) == (1, True, False), messages
    assert 0 < stages.extract(waiting).new_clips < 96 * 20
    assert_whole(waiting)


def hiding(folder, size="1m"):
    """The start of a command for which `folder` is an empty disk of that size."""
    words = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*words, "true"], capture_output=True, check=False).returncode:
        pytest.skip("no disk can be mounted here")
    return words


@pytest.mark.parametrize("lacking", ["corpus", "audio", "version"])
def test_a_worker_that_does_not_fit_is_reported_before_work_starts(waiting, voices, cluster, tmp_path, lacking):
    address, start, _ = cluster
    start("worker")
    if lacking == "version":
        start("worker", env=patched(tmp_path, "import voxmine.cluster.task as t; t.version = lambda: 'voxmine 0'"))
    else:
        start("worker", *hiding(waiting if lacking == "corpus" else voices))
    said = command("extract", waiting, "--scheduler", address, status=2).stderr
    assert {"corpus": f"cannot see {waiting}", "audio": f"cannot see {voices}", "version": "runs voxmine 0"}[
        lacking
    ] in said
    assert Corpus(waiting).log.shards("parts") == []


@pytest.mark.parametrize("workers", [["--workers=2"], []], ids=["on workers", "in the process"])
def test_a_file_that_crashes_the_decoder_is_named_and_set_aside(voices, tmp_path, workers):
    crashing = patched(
        tmp_path,
        """
        import os, sys
        sys.addaudithook(lambda event, about: event == "open" and "03-05.flac" in str(about[0]) and os.abort())
        """,
    )
    stages.harvest(corpus := tmp_path / "corpus", voices / "files.csv")
    if not workers:
        command("extract", corpus, env=crashing, status=-signal.SIGABRT)
    done = command("extract", corpus, *workers, env=crashing)
    assert ("95 measured now" in done.stdout, "03-05.flac: crashed" in done.stderr) == (True, True)
    assert (stages.extract(corpus).new_clips, stages.status(corpus).reasons) == (0, {"crashed": 1})
    assert (stages.extract(corpus, retry=True).new_clips, stages.status(corpus).reasons) == (1, {})


def killed_again_and_again(*words, at):
    for last in at:
        done = subprocess.run(
            [sys.executable, "-c", DYING, *map(str, [last, *words])], capture_output=True, check=False
        )
        assert done.returncode == -signal.SIGKILL, (words, last, done.stderr)
    command(*words)


def test_every_stage_killed_again_and_again_gives_what_an_undisturbed_run_gives(voices, tmp_path):
    clean, killed, oracle = tmp_path / "clean", tmp_path / "killed", voices / "truth.csv"
    stages.run(clean, voices / "files.csv", attributes=["emotion"], oracle=oracle, budget=24, size=16)
    killed_again_and_again("harvest", killed, voices / "files.csv", at=[1, 4, 4, 6])
    stages.extract(killed)
    killed_again_and_again("codebook", killed, "--size=16", at=[4, 4, 5])
    killed_again_and_again("grow", killed, "--attribute=emotion", "--oracle", oracle, "--budget=24", at=[4, 5, 5])
    killed_again_and_again("export", killed, killed / "export", "--set=egemaps", at=[3, 6, 7])
    pd.testing.assert_frame_equal(read_export(killed / "export"), read_export(clean / "export"), check_exact=True)
    assert stages.status(killed).answers == 24
    assert sorted(path.name for path in (killed / "export").iterdir()) == ["README.md", "croissant.json", "data"]


def test_a_harvest_that_is_killed_keeps_what_has_arrived(tracks, tmp_path):
    with StandIn(tracks, latency=0.3) as server:
        words = "harvest", tmp_path / "corpus", server.options("feed")[0], "--connections=1"
        job = psutil.Popen([VOXMINE, *words], stderr=subprocess.DEVNULL)
        until(lambda: (tmp_path / "corpus/log").exists() and Corpus(tmp_path / "corpus").log.shards("items"))
        job.kill()
        job.wait()
        kept = Corpus(tmp_path / "corpus").read("items", ITEMS)["kept"].drop_null()
        command(*words)
    files = [path for path in (tmp_path / "corpus/audio").rglob("*") if path.is_file()]
    assert sorted(path.read_bytes() for path in files) == sorted(track.data for track in tracks)
    assert sum(count > 1 for count in server.deliveries().values()) <= len(tracks) - len(kept) < len(tracks)


FULL = """
set -e
voxmine=$0 disk=$1; shift
"$voxmine" "$@" 2>"$disk.log" && exit 9 || [ $? = 1 ]
mount -o remount,size=100m "$disk"
"$voxmine" "$@"
cp -r "$disk" "$disk.kept"
"""


@pytest.mark.parametrize(("source", "size"), [("files", "2m"), ("feed", "200k"), ("site", "200k")])
def test_a_full_disk_stops_the_job_with_a_clear_message_and_nothing_lost(voices, tracks, tmp_path, source, size):
    (disk := tmp_path / "disk").mkdir()
    plugins = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with StandIn(tracks) as server:
        location = voices / "files.csv" if source == "files" else server.options(source)[0]
        words = "run", disk / "corpus", location, "--size=8", *["--workers=2"] * (source == "files")
        subprocess.run([*hiding(disk, size), "sh", "-c", FULL, VOXMINE, disk, *words], env=plugins, check=True)
    said = (tmp_path / "disk.log").read_text()
    assert (f"the disk is full at {disk}" in said, "Traceback" in said) == (True, False), said
    rows = read_export(tmp_path / "disk.kept/corpus/export")
    assert (len(rows), rows.loudness_sma3_amean.notna().all()) == (96 if source == "files" else 10, True)
