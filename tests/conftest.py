import os
import shutil

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import hypothesis  # noqa: E402
import pytest  # noqa: E402

from voxmine import stages  # noqa: E402
from voxmine.stages.demonstrating import synthesise  # noqa: E402

hypothesis.settings.register_profile("voxmine", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("voxmine")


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
