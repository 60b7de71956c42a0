import os
import shutil
import signal
import uuid

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import hypothesis  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
import soundfile  # noqa: E402
from hypothesis.internal.conjecture import providers  # noqa: E402
from standins import Track  # noqa: E402

from voxmine import stages  # noqa: E402
from voxmine.stages.demonstrating import synthesise  # noqa: E402

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on that it is ignored
hypothesis.settings.register_profile("voxmine", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("voxmine")
# It would also draw constants from those of our modules that are loaded, so one test's examples would depend on others.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """8 synthetic speakers with 12 clips each, listed in files.csv and labelled in truth.csv. Do not change them."""
    folder = tmp_path_factory.mktemp("voices")
    synthesise(folder, speakers=8, clips_each=12)
    return folder


@pytest.fixture(scope="session")
def _measured(voices, tmp_path_factory):
    corpus = tmp_path_factory.mktemp("measured") / "corpus"
    stages.harvest(corpus, voices / "files.csv")
    stages.extract(corpus)
    return corpus


@pytest.fixture
def corpus(_measured, tmp_path):
    """A corpus of `voices` with eGeMAPS extracted: a copy, so it also shows that a corpus can be moved."""
    return shutil.copytree(_measured, tmp_path / "corpus")


@pytest.fixture
def tracks(voices):
    """Ten recordings for a stand-in to serve, two from each of five speakers."""
    paths = [voices / f"{speaker:02}-{clip:02}.flac" for speaker in range(5) for clip in range(2)]
    return [Track(path.name, path.read_bytes(), soundfile.info(path).duration, speaker=path.name[:2]) for path in paths]


@pytest.fixture
def page():
    """A tab of the system's Chromium, in which no script may fail."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-background-networking", "--autoplay-policy=no-user-gesture-required"]
        tab, errors = playwright.chromium.launch(executable_path=program, args=arguments).new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []


@pytest.fixture
def seeded_audits(monkeypatch):
    """An audit's order comes from the random name of the model's shard."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(bytes=rng.bytes(16)))


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("voxmine.harvest.web._FIRST_WAIT", 0.002)
