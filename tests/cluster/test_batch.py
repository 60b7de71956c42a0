"""Batch systems: each one's scripts, and whole runs on a real SLURM that has no network."""

import os
import re
import shutil
import subprocess
import sys
import types

import psutil
import pytest
from support import ROOT, VOXMINE, command, many_spans, read_export, until

from voxmine import stages
from voxmine.cluster import BatchJobs, keeper
from voxmine.corpus.errors import VoxmineError

SMALL = "--cluster=slurm", "--cores=1", "--memory=1GB"


@pytest.mark.parametrize(
    ("system", "lines"),
    [
        ("slurm", ["#SBATCH -A lab", "#SBATCH -t 26:30:00", "#SBATCH --mem=6G", "#SBATCH --cpus-per-task=3"]),
        ("pbs", ["#PBS -A lab", "#PBS -l walltime=26:30:00", "ncpus=3"]),
        ("sge", ["#$ -P lab", "#$ -l h_rt=26:30:00"]),
        ("lsf", ['#BSUB -P "lab"', "#BSUB -W 26:30\n", "#BSUB -n 3"]),
        ("htcondor", ["accounting_group = lab", "MY.DaskWorkerCores = 3", "allowed_execute_duration = 95400"]),
    ],
)
def test_submit_prints_each_systems_script(system, lines, voices, tmp_path):
    options = "--cluster", system, "--account=lab", "--walltime=1-02:30:00", "--cores=3", "--job-folder", tmp_path
    script = command("submit", tmp_path / "corpus", voices, *options, "--directive", "A = b", "--print").stdout
    assert [line for line in [*lines, "A = b", "--workers=3", "VOXMINE_MODELS="] if line not in script] == []
    assert ("dask_worker" in script, (tmp_path / "corpus").exists()) == (False, False)


def test_a_users_words_stay_words_in_the_script(voices, tmp_path):
    source = tmp_path / "$(touch x); 'a' b"
    source.mkdir()
    shutil.copy(voices / "00-00.flac", source)
    script = command("submit", "c", source, "--cores=1", "--size=2", "--job-folder=j", "--print", cwd=tmp_path).stdout
    subprocess.run(["bash"], input=script, text=True, check=True)
    assert (len(read_export(tmp_path / "c/export")), (tmp_path / "x").exists()) == (1, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"walltime": "10:00"}, "no clear length of time"),
        ({"walltime": "60"}, "no clear length of time"),
        ({"memory": "16"}, "no clear unit"),
        ({"account": "a\n#SBATCH"}, "cannot stand in a job script"),
        ({"directives": ["a\nb"]}, "not one line"),
        ({"system": "slrum"}, "Choose from: slurm"),
    ],
)
def test_options_that_could_be_misread_are_refused(options, message):
    with pytest.raises(VoxmineError, match=message):
        BatchJobs(**options)


def test_a_limit_on_a_users_jobs_does_not_stop_those_that_were_taken(tmp_path, monkeypatch, caplog):
    answers = ["1", None, None, "2"]

    def submit(*_):
        if not (answer := answers.pop(0)):
            raise VoxmineError("sbatch refused the job: QOSMaxSubmitJobPerUserLimit. Check --account.")
        return answer

    monkeypatch.setattr(BatchJobs, "submit", submit)
    kept = keeper.Keeper(BatchJobs(jobs=2), types.SimpleNamespace(workers={}), "tcp://127.0.0.1:1", tmp_path, None)
    kept.tend(None, False)
    kept.tend(None, False)
    assert (list(kept.live), len(answers)) == (["1"], 2)
    monkeypatch.setattr(keeper, "_REFUSED", -1)
    kept.tend(None, False)
    kept.tend(None, False)
    assert (list(kept.live), caplog.text.count("QOSMax")) == (["1", "2"], 1)


class Slurm:
    def __init__(self, pid, folder):
        self.inside = ["nsenter", f"--target={pid}", "--net", "--uts", "env", f"SLURM_CONF={folder}/slurm.conf"]
        self.folder = folder

    def __call__(self, *words):
        return subprocess.run([*self.inside, *words], capture_output=True, text=True, check=True).stdout

    def start(self, *words, **options):
        return psutil.Popen([*self.inside, *map(str, words)], stderr=subprocess.PIPE, text=True, **options)

    def voxmine(self, *words, **options):
        return self.start(VOXMINE, *words, f"--job-folder={self.folder}/jobs", **options)

    def jobs(self):
        return self("squeue", "--noheader", "--format=%i").split()

    def ended(self):
        return dict(re.findall(r"JobId=(\d+) .*JobState=(\w+)", (self.folder / "ended").read_text()))

    def working(self, job):
        return any("Registered to" in log.read_text() for log in self.folder.glob(f"jobs/*/*-{job}.err"))


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not all(shutil.which(name) for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip")):
        pytest.skip("SLURM is not installed")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True, check=False).returncode:
        pytest.skip("starting SLURM takes root")
    stages.fetch_models()
    folder = tmp_path_factory.mktemp("slurm")
    with subprocess.Popen([ROOT / ".ci/slurm", folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as starter:
        yield Slurm(int(starter.stdout.readline()), folder)


HANDSHAKE = """
import socket, ssl, sys
context = ssl.create_default_context()
try:
    context.wrap_socket(socket.create_connection(("127.0.0.1", int(sys.argv[1])), 30), server_hostname="any")
except ssl.SSLCertVerificationError:
    print("TLS")
except OSError as error:
    print(error)
"""


def finished(job, status=0):
    messages = job.communicate(timeout=300)[1]
    assert (job.returncode, "Traceback" in messages) == (status, False), messages
    return messages


def test_the_pipeline_runs_through_a_cancelled_and_an_expired_job(slurm, voices, tmp_path):
    table, options = many_spans(voices, tmp_path, 4), {"oracle": voices / "truth.csv", "budget": 12, "size": 8}
    words = [f"--{name}={value}" for name, value in options.items()]
    run = slurm.voxmine("run", tmp_path / "corpus", table, "--attribute=emotion", *words, *SMALL, "--jobs=1")
    cancelled = until(slurm.jobs)[0]
    until(lambda: list(tmp_path.glob("corpus/tables/descriptors/*/*")))
    ports = [line for line in slurm("ss", "-ltnp").splitlines() if re.search('"(voxmine|python)', line)]
    reachable = {line.split()[3].rpartition(":")[2] for line in ports if "127.0.0.1" not in line}
    assert len(ports) > len(reachable) > 0
    for port in reachable:  # so none of them is a dashboard
        assert slurm(sys.executable, "-c", HANDSHAKE, port) == "TLS\n", (port, ports)
    assert re.search(
        r"dask_worker tls://.* --lifetime \d+s", slurm("scontrol", "write", "batch_script", cancelled, "-")
    )
    slurm("scancel", cancelled)
    expired = until(lambda: [job for job in slurm.jobs() if job != cancelled and slurm.working(job)])[0]
    slurm("scancel", "--full", "--signal=STOP", expired)  # so that the work outlasts its time
    slurm("scontrol", "update", f"JobId={expired}", "EndTime=now+1")
    stages.run(tmp_path / "plain", table, attributes=["emotion"], **options)
    finished(run)
    until(lambda: not slurm.jobs())
    assert (slurm.ended()[cancelled], slurm.ended()[expired]) == ("CANCELLED", "TIMEOUT")
    assert read_export(tmp_path / "corpus/export").equals(read_export(tmp_path / "plain/export"))
    assert (stages.status(tmp_path / "corpus").problems, list(slurm.folder.glob("jobs/*/key.pem"))) == ([], [])


RETIRING = """
import os, sys, time
from voxmine.cluster import BatchJobs, DaskEngine
from voxmine.stages.engine import Job, run_job

def work(_):
    time.sleep(0.3)
    return os.environ["SLURM_JOB_ID"]

with DaskEngine(cluster=BatchJobs(jobs=1, cores=2, walltime="30s", job_folder=sys.argv[1])) as engine:
    results = run_job(engine, Job("wait", 1e4, "items", 1e4), work, range(10_000), alone=True)
    first = next(results)
    print(first, next(job for job in results if job != first))
"""


def test_workers_retire_before_their_wall_time_and_are_replaced(slurm, tmp_path):
    first, second = slurm(sys.executable, "-c", RETIRING, str(tmp_path)).split()
    assert (int(second) > int(first), slurm.ended()[first]) == (True, "COMPLETED")


def test_an_unattended_run_on_s3_starts_its_own_workers(slurm, voices, tmp_path):
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    environment = os.environ | keys | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:9000"}

    def s3(call):
        finished(slurm.start(sys.executable, "-c", f"import s3fs; s3fs.S3FileSystem().{call}", env=environment))

    until(lambda: not slurm.jobs())
    server = psutil.Popen([*slurm.inside, sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "9000"])
    try:
        until(lambda: ":9000" in slurm("ss", "--listening", "--tcp", "--numeric"))
        s3("mkdir('speech')")
        words = voices / "files.csv", "--attribute=emotion", f"--oracle={voices}/truth.csv", "--budget=12", "--size=8"
        before = len(slurm.ended()) if (slurm.folder / "ended").exists() else 0
        finished(slurm.voxmine("submit", "s3://speech/corpus", *words, *SMALL, "--jobs=1", env=environment))
        until(lambda: not slurm.jobs(), 300)
        s3(f"get('speech/corpus/export', '{tmp_path}/export', recursive=True)")
    finally:
        server.kill()
    assert sorted(list(slurm.ended().values())[before:])[-1] == "COMPLETED"
    assert len(slurm.ended()) == before + 2
    assert read_export(tmp_path / "export").emotion_origin.value_counts().to_dict() == {"model": 84, "human": 12}


def test_a_submitted_run_that_is_out_of_time_submits_its_successor(slurm, voices, tmp_path):
    (tmp_path / "timeout").write_text(f"#!/bin/sh\nrm {tmp_path}/timeout; exit 124")
    (tmp_path / "timeout").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    finished(slurm.voxmine("submit", "c", voices / "00-00.flac", "--size=2", *SMALL, env=environment, cwd=tmp_path))
    until(lambda: not slurm.jobs())
    assert len(read_export(tmp_path / "c/export")) == 1
    assert any("--rounds=18" in script.read_text() for script in slurm.folder.glob("jobs/*/job.sh"))


def test_jobs_that_are_refused_or_cannot_start_stop_the_command_with_the_cause(slurm, corpus):
    words = "extract", corpus, "--set=gemaps", *SMALL
    assert "invalid partition" in finished(slurm.voxmine(*words, "--partition=none"), 2)
    broken = os.environ | {"DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE": "['echo no such module >&2', 'exit 1']"}
    said = finished(slurm.voxmine(*words, env=broken), 2)
    assert ("ended before a worker joined" in said, "no such module" in said) == (True, True)
