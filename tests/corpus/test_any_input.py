"""Whatever is typed into a good file, its reader gives a result or a message."""

import contextlib
import os
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmine.corpus.activity import seconds_in
from voxmine.corpus.attributes import declare
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.frames import read_columns
from voxmine.corpus.settings import parse_settings, render_settings
from voxmine.corpus.tables import read_table
from voxmine.corpus.text import read_toml
from voxmine.features.sets import declared_set
from voxmine.harvest.cues import parse_rttm, parse_subtitles
from voxmine.harvest.turns import read_rttm
from voxmine.stages.label_studio import read_answers

SETTINGS = """format = 1
extract = {enhance = "denoise", pitch_range = [60, 600], longest = 10}
attributes.age = {tolerance = 5}
rules = [{attribute = "age", pattern = "x", level = "speaker"}]
"""
SET = 'pitch = [60, 500]\nfeatures = [{descriptors = ["slope0-500"], functionals = ["max"], frames = "voiced"}]'
TASKS = '[{"data": {"clip_id": "a"}, "annotations": [{"result": [{"from_name": "age", "value": {"number": 3}}]}]}]'
READERS = {
    "name,time,a\nx,0,1.5\nx,0.01,2\n": lambda path: read_columns(path, {}),
    "x;0;1,5;01\nx;1;2;01\nx;2;3;01\n": lambda path: read_columns(path, {}),
    "@attribute name string\n@attribute a real\n@data\n'x',1\n": lambda path: read_columns(path, {}),
    SETTINGS: lambda path: render_settings(parse_settings(path.read_bytes(), "t")),
    SET: lambda path: declared_set("t", read_toml(path)),
    TASKS: read_answers,
    "SPEAKER a 1 0.5 2 <NA> <NA> 007 <NA> <NA>\n": lambda path: parse_rttm(path.read_bytes(), "t"),
    "1\n00:00:00,500 --> 00:00:02,000\n<v A>Hello\n": lambda path: parse_subtitles(path.read_bytes(), "t"),
    "1-02:30:00": lambda path: seconds_in(path.read_text("utf-8"), "--for"),
    "age:clip:number:1,5": lambda path: declare(path.read_text("utf-8")),
}
JUNK = st.sampled_from([*"\"',;\t\n\0\\[{:-²", "", "nan", "1e999", "true", "[]", "{}"])


@pytest.mark.parametrize("sample", READERS, ids=range(len(READERS)))
@given(st.lists(st.tuples(st.integers(0, 99), JUNK), max_size=2))
def test_any_slip_gives_a_result_or_a_message(tmp_path_factory, sample, slips):
    pieces = re.findall(r"\w+|\W", sample)
    for place, junk in slips:
        pieces[place % len(pieces)] = junk
    (path := tmp_path_factory.getbasetemp() / "slipped").write_text("".join(pieces), "utf-8")
    with contextlib.suppress(VoxmineError) if slips else contextlib.nullcontext():
        READERS[sample](path)


@pytest.mark.parametrize("value", ["[" * 5000, "9" * 5000, "inf", "nan"], ids=range(4))
def test_a_value_that_no_setting_can_have_is_refused(value):
    with pytest.raises(VoxmineError, match="t is not valid TOML"):
        parse_settings(SETTINGS.replace("600", value).encode(), "t")


@pytest.mark.parametrize("read", [read_table, lambda path: read_columns(path, {})])
def test_a_damaged_parquet_file_is_named(read, tmp_path):
    data = pd.DataFrame({"file": ["marker"], "a": [1.0]}).to_parquet(compression=None)
    for damaged in (data.replace(b"marker", b"\xffarker"), data[:4] + b"\xff" * 20 + data[24:]):
        (tmp_path / "t.parquet").write_bytes(damaged)
        with pytest.raises(VoxmineError, match=r"t\.parquet"):
            read(tmp_path / "t.parquet")


@pytest.mark.parametrize(("read", "size", "limit"), [(read_toml, 2**26, "64 MB"), (read_rttm, 2**30, "1 GB")])
def test_a_huge_file_is_refused_unread(read, size, limit, tmp_path):
    (path := tmp_path / "huge").touch()
    os.truncate(path, size + 1)
    with pytest.raises(VoxmineError, match=f"huge is over {limit}"):
        read(path)
    path.unlink()


def test_huge_settings_of_a_corpus_are_refused(tmp_path):
    (path := tmp_path / "voxmine.toml").touch()
    os.truncate(path, 2**36)
    with pytest.raises(VoxmineError, match="toml is over 64 MB"):
        Corpus(tmp_path)
    path.unlink()


def test_choices_come_in_any_letter_case(tmp_path):
    assert parse_settings(SETTINGS.replace("speaker", "Speaker").encode(), "t").rules[0].level == "speaker"
    (path := tmp_path / "t.toml").write_text(SET.replace("voiced", "Voiced"))
    assert declared_set("t", read_toml(path)).descriptors[0].frames == "voiced"
