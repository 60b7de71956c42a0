import io
import json
import os
import pty
import re
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, VOXMINE, command, read_export

from voxmine import stages
from voxmine.app.arguments import COMMANDS


def imported_by(*words):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from voxmine.app.main import main; main()"
    return set(
        subprocess.run(
            [sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_the_demo_says_what_it_is_and_where_its_results_are(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert ("synthetic" in done.stdout, "Synthesising" in done.stderr) == (True, True)
    assert all(os.path.exists(path) for path in re.findall(r" (/\S+)$", done.stdout, re.MULTILINE))  # noqa: PTH110
    assert int(re.search(r"emotion (\d+) %", done.stdout)[1]) > 70
    before = read_export(tmp_path / "demo-corpus/export")
    assert "0 measured now" in command("run", "demo-corpus", cwd=tmp_path).stdout
    assert read_export(tmp_path / "demo-corpus/export").equals(before)


def test_every_command_in_turn(voices, tmp_path):
    corpus, truth = tmp_path / "my corpus [1]", voices / "truth.csv"
    assert "read file as file, speaker as speaker" in command("harvest", corpus, voices / "files.csv").stderr
    command("extract", corpus, "--set", "GeMAPS", "--segment", "none", "--pitch-range", 60, 600)
    command("codebook", corpus, "--size", 16)
    command("grow", corpus, "--attribute", "emotion", "--budget", 30)
    command("labels", "questions", corpus, "-o", tmp_path / "questions.csv")
    assert len(pd.read_csv(tmp_path / "questions.csv")) == 30
    command("grow", corpus, "--oracle", truth, "--set", "gemaps", "--set", "bags", "--strategy", "margin")
    assert (
        "Nothing is certified"
        in command(
            "certify", corpus, "--attribute", "emotion", "--precision", 0.99, "--oracle", truth, "--budget", 1
        ).stdout
    )
    command("export", corpus, tmp_path / "out", "--no-audio", "--certified", "--set", "bags")
    assert read_export(tmp_path / "out").emotion.count() == 31
    assert list(pd.read_csv(io.StringIO(command("predict", corpus, voices / "00-00.flac").stdout))) == [
        "file",
        "start",
        "end",
        "emotion",
        "emotion_confidence",
    ]
    command("labels", "import", corpus, truth)
    assert json.loads(command("evaluate", corpus, "--attribute", "emotion", "--json").stdout)["emotion"]["uar"] > 0.6
    status = json.loads(command("status", corpus, "--json").stdout)
    assert (status["clips"], status["sets"], status["attributes"]["gender"]["origins"]) == (
        96,
        {"gemaps": 96, "bags": 96},
        {"imported": 96},
    )
    assert "8 known speakers" in command("status", corpus).stdout
    assert pd.read_csv(io.StringIO(command("features", voices / "00-00.flac", "-o", "-").stdout)).shape == (1, 91)
    command("plot", voices / "00-00.flac", "-o", tmp_path / "plot.png", "--contour", "HNR")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert os.listdir(command("models", "fetch").stdout.strip())  # noqa: PTH208


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("exract c", "is no command"),
        ("extract", "required: CORPUS"),
        ("extract CORPUS --workers none", "not a whole number"),
        ("extract CORPUS --set egmaps", "Unknown feature set 'egmaps'"),
        ("extract nowhere", "is not a corpus"),
        ("harvest new nowhere", "no file or folder nowhere"),
        ("run new CORPUS --attribute emotoin", "not a well-known one"),
        ("run new CORPUS --oracle lost.csv", "Cannot read"),
        ("grow CORPUS", "Name an attribute"),
        ("grow CORPUS --attribute emotion --set compare", "has not been extracted"),
        ("grow CORPUS --attribute emotion --target 90", "target"),
        ("codebook CORPUS --size 1", "size"),
        ("certify CORPUS --attribute emotion --precision 90", "such as 0.9"),
        ("evaluate CORPUS", "No attribute has trusted labels"),
        ("export CORPUS CORPUS", "not an earlier export"),
        ("export CORPUS out --format xml", "Unknown export format"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(corpus, tmp_path, words, message):
    settings = (corpus / "voxmine.toml").read_text()
    done = command(*(corpus if word == "CORPUS" else word for word in words.split()), status=2, cwd=tmp_path)
    assert (done.stdout, done.stderr.count("\n"), message in done.stderr) == ("", 1, True), done.stderr
    assert ((corpus / "voxmine.toml").read_text(), list(tmp_path.iterdir())) == (settings, [corpus])


def test_help_and_features_import_nothing_heavy(voices, tmp_path):
    assert not imported_by("--help") & {"numpy", "pyarrow"}
    for out in ("a.csv", "a.parquet"):
        assert not imported_by("features", voices / "00-00.flac", "-o", tmp_path / out) & {
            "pandas",
            "duckdb",
            "distributed",
            "scipy.linalg",
            "sklearn",
        }


def test_every_command_has_help_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name in COMMANDS:
        for option in set(re.findall(r"(?<![\w-])--[a-z-]+", command(*name.split(), "--help").stdout)) - {"--help"}:
            assert option.replace("--no-", "").lstrip("-") in manual, option
        assert f"voxmine {name}" in manual


def test_a_terminal_gets_a_bar_with_a_rate_and_the_time_left(voices, tmp_path):
    stages.harvest(tmp_path / "corpus", voices / "files.csv")
    ours, theirs = pty.openpty()
    job = subprocess.Popen(
        [VOXMINE, "extract", tmp_path / "corpus"], stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", 0) as screen:
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    assert (job.wait(), bool(re.search(rb"x real time, \d+ s left", shown))) == (0, True)
