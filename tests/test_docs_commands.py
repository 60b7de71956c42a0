"""Each command that the docs show is run as it is written, in the order of its page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from standins import StandIn
from support import RATE, ROOT, documented, encode, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.app.arguments import parse
from voxmine.app.commands import execute
from voxmine.corpus.errors import VoxmineError
from voxmine.features.pretrained import find_model
from voxmine.learning.decoders import decoder_for

PAGES = [str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("[de]*/*.md")) if documented(page)] + ["README.md"]
FEED, EPISODE = "https://podcast.example/feed.rss", "https://podcast.example/1.mp3"
LIVE = ("archive:", "ytsearch")  # sources that only the real services have
ONE_DESIGN = {"set egemaps": (True,), "words": (0,), "model": ("bayes",), "select": (1,)}
ONLY_READ = {"--cluster", "submit", "annotate", "poetry"}  # test_batch, test_annotate and test_examples run the like


@pytest.fixture(scope="module")
def folder_of_the_manual(voices, tmp_path_factory):
    """The files that the pages name, and a corpus of 48 clips with labels."""
    folder, truth = tmp_path_factory.mktemp("manual"), truth_of(voices).groupby("speaker").head(6)
    talk = np.concatenate([soundfile.read(name)[0] for name in truth.file[:3]])
    encode(folder / "talk.mp4", talk, RATE, "aac", video=True), encode(folder / "talk.mp3", talk, RATE, "mp3")
    write_audio(folder / "audio/a.wav", talk)
    write_audio(folder / "noises/hiss.wav", np.random.default_rng(0).normal(0, 0.1, RATE))
    write_table(folder / "spans.csv", {"file": "talk.mp3", "start": [0, 2], "end": [2, 4]})
    write_table(folder / "files.csv", truth[["file", "speaker"]])
    write_table(folder / "truth.csv", truth[["file", "emotion", "gender"]])
    for name in ("train.csv", "test.csv"):
        stages.features(*truth.file[:4], out=folder / name, level="lld")
    labelled = truth[["file", "speaker", "emotion"]].assign(text="la", channel=truth.speaker)
    stages.harvest(folder / "corpus", write_table(folder / "labelled.csv", labelled[:44]))
    stages.harvest(folder / "corpus", write_table(folder / "old-table.csv", labelled[44:][["file", "text"]]))
    stages.extract(folder / "corpus", sets=["egemaps", "compare"])
    return folder


@pytest.fixture
def brief(monkeypatch):
    """Fewer steps, copies and designs than in earnest."""
    less = {"mlp": "steps=2", "lstm": "steps=2,units=4", "end-to-end": "steps=1,units=4", "forest": "trees=3"}
    less["hmm"] = "mixtures=1"
    monkeypatch.setattr(
        "voxmine.stages.feeding.decoder_for",
        lambda name, *more: decoder_for(f"{name}:{less[name]}" if name in less else name, *more),
    )
    monkeypatch.setattr("voxmine.stages.conditions._COPIES", 1)
    monkeypatch.setattr("voxmine.stages.searching._REPEATS", 1)
    monkeypatch.setattr("voxmine.stages.searching.choices", lambda *_, **__: ONE_DESIGN)
    monkeypatch.setattr("voxmine.stages.searching.founders", lambda _: [])
    monkeypatch.setattr("voxmine.cluster.engine.START_UP", np.inf)


def prepare(page, server):
    """What a page takes for granted."""
    if page in ("README.md", "docs/whisper.md", "docs/harvesting.md"):
        shutil.rmtree("corpus")
    if page == "docs/corpus.md":
        stages.harvest("corpus", f"{server.url}/media/{server.tracks[0].name}")
    elif page in ("docs/people.md", "docs/improving.md"):
        stages.grow("corpus", attributes=["emotion"], model="knn")
        stages.grow("corpus", model="gp")
    elif page == "docs/whisper.md":
        try:
            tiny = find_model("openai/whisper-tiny")
        except VoxmineError:
            pytest.skip("openai/whisper-tiny cannot be fetched")
        for name in map(Path, ("openai/whisper-base", "facebook/wav2vec2-base-960h")):
            name.parent.mkdir()
            name.symlink_to(tiny)
        stages.harvest("corpus", "audio")


def answer(name):
    """As a person would, between two commands."""
    if name == "questions.csv":
        pd.read_csv(name).replace("?", "n/a").assign(gender="male").to_csv(name, index=False)
    else:
        result = {"from_name": "emotion", "value": {"choices": ["sad"]}}
        task = json.loads(Path("tasks/tasks.json").read_text())[0]
        Path(name).write_text(json.dumps([task | {"annotations": [{"completed_by": 1, "result": [result]}]}]))


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page_run(page, folder_of_the_manual, tracks, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(folder_of_the_manual, tmp_path / "work"))
    with StandIn(tracks[4:8]) as server:
        prepare(page, server)
        ours = {FEED: f"{server.url}/feed", EPISODE: f"{server.url}/media/{tracks[4].name}", "/data/tasks": "tasks"}
        for words in documented(page):
            command, arguments = parse([ours.get(word, word) for word in words if not word.startswith(LIVE)])
            if command == "labels import":
                answer(arguments["table"])
            if not ONLY_READ.intersection(words):
                execute(command, arguments)
                assert (
                    Path(arguments["out"]).exists() if "out" in arguments else capsys.readouterr().out or "-o" in words
                )
