"""Licences, languages, patterns, subtitles and turns."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, rows_of, speech, write_audio

from voxmine import stages
from voxmine.corpus.errors import VoxmineError
from voxmine.harvest.cues import Cue, parse_rttm, parse_subtitles
from voxmine.harvest.languages import is_among, language_code
from voxmine.harvest.licences import allows, normalised, spdx
from voxmine.harvest.patterns import fields_in
from voxmine.harvest.turns import stretches

LICENCES = {
    "http://creativecommons.org/licenses/by/4.0/": "CC-BY-4.0",
    "https://www.creativecommons.org/licenses/by-nc-sa/3.0/deed.de": "CC-BY-NC-SA-3.0",
    "https://creativecommons.org/licenses/by-nd-nc/1.0": "CC-BY-NC-ND-1.0",
    "//creativecommons.org/licenses/by-sa/3.0/de/legalcode": "LicenseRef-CC-BY-SA-3.0-DE",
    "https://creativecommons.org/publicdomain/zero/1.0/": "CC0-1.0",
    "https://creativecommons.org/publicdomain/mark/1.0/": "CC-PDM-1.0",
    "http://creativecommons.org/licenses/publicdomain/": "CC-PDDC",
    "Creative Commons Attribution license (reuse allowed)": "LicenseRef-CC-BY",
    "Creative Commons Attribution-ShareAlike 4.0 International (CC BY-SA 4.0)": "CC-BY-SA-4.0",
    "Attribution - Non Commercial - No Derivatives": "LicenseRef-CC-BY-NC-ND",
    "by-sa": "LicenseRef-CC-BY-SA",
    "CC BY NC": "LicenseRef-CC-BY-NC",
    "cc0": "CC0-1.0",
    "Public domain": "LicenseRef-public-domain",
    "not CC BY 4.0": None,
    "All rights reserved; music CC BY 4.0": None,
    "by me": None,
    "Creative Commons": None,
    "https://example.org/creativecommons.org/licenses/by/4.0/": None,
    "": None,
}


@pytest.mark.parametrize(("statement", "identifier"), LICENCES.items())
def test_licences_become_spdx(statement, identifier):
    assert (spdx(statement), spdx(identifier)) == (identifier, identifier)
    assert allows("open", statement) == (identifier is not None and "-NC" not in identifier)


@given(st.lists(st.sampled_from(["cc", "by", "nc", "nd", "sa", "4.0", "de", "no", "Attribution", "x"]), max_size=6))
def test_a_restriction_is_never_lost(words):
    text = "-".join(words)
    assert not (allows("open", text) and {"nc", "nd"} & set(words))
    assert not (allows("noncommercial", text) and "nd" in words)
    assert normalised(normalised(text)) == normalised(text)


def test_languages_have_one_spelling():
    assert {language_code(text) for text in ("de", "DE-at", "ger", "deu", "german", "de_CH")} == {"de"}
    assert [language_code(text) for text in ("Multilingual", "und", "", None)] == [None] * 4
    assert (is_among("cmn", ("Chinese",)), is_among("zh", ("fr",)), is_among(None, ("fr",))) == (True, False, False)


def test_a_pattern_reads_the_end_of_a_path():
    assert fields_in("{speaker}/*_{Emotion}.wav", "/a/b/07/x_y_sad.WAV") == {"speaker": "07", "emotion": "y_sad"}
    assert fields_in("{speaker}???{emotion}?.wav", "/(a)/03a01Fa.wav") == {"speaker": "0", "emotion": "1F"}
    assert fields_in("??-{emotion}-*-{speaker}.wav", "/x/03-05-01.mp3") == {}
    with pytest.raises(VoxmineError, match="needs from 1"):
        fields_in("*.wav", "a.wav")


def test_subtitles_in_three_formats_give_the_same_cues():
    vtt = "WEBVTT\n\nNOTE x\n\nid\n00:00.500 --> 00:01.900 align:start\n<v Ann>Tom &amp;\n<i>Jo</i>\n"
    srt = "\ufeff1\r\n00:00:00,500 --> 00:00:01,900\r\n{\\an8}Tom & Jo\r\n \r\n2\r\n00:00:02,000 --> 00:00:03,000\r\n"
    segments = {"segments": [{"speaker": "Ann", "startTime": 0.5, "endTime": 1.9, "body": "Tom & Jo"}]}
    cues = [parse_subtitles(text.encode(), "") for text in (vtt, json.dumps(segments), srt)]
    assert cues == [[Cue(0.5, 1.9, "Tom & Jo", name)] for name in ("Ann", "Ann", None)]


def test_rolling_captions_count_each_line_once():
    cues = [(0, 2, " \none<00:00:01.000><c> two</c>"), (2, 2.01, "one two\n "), (2.01, 4, "one two\nthree")]
    text = "".join(f"00:{start:06.3f} --> 00:{end:06.3f}\n{lines}\n\n" for start, end, lines in cues)
    assert [cue.text for cue in parse_subtitles(text.encode(), "")] == ["one two", "three"]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9), st.sampled_from("abc")), min_size=1, max_size=8))
def test_stretches_name_everyone_who_speaks(turns):
    found = stretches([Cue(start, start + length, None, name) for start, length, name in turns])
    for time in np.arange(0.5, 50):
        speaking = {name for start, length, name in turns if start < time < start + length}
        assert not speaking or [names for start, end, names in found if start < time < end] == [speaking]


@pytest.fixture
def talk(tmp_path):
    """Speech from 0 to 12 s and from 14 to 26 s."""
    samples = np.concatenate([speech(12, 110), np.zeros(2 * RATE, "float32"), speech(12, 110, seed=1)])
    return write_audio(tmp_path / "in" / "ann" / "talk_calm.wav", samples)


def test_a_clip_gets_its_share_of_the_subtitles_beside_its_file(talk, tmp_path):
    cues = "00:00:01,000 --> 00:00:05,000\nfirst\n\n00:00:09,000 --> 00:00:17,000\nstill first, now second\n"
    talk.with_suffix(".en.srt").write_text(cues)
    assert stages.harvest(tmp_path / "c", tmp_path / "in", pattern="{speaker}/*_{emotion}.wav").problems == []
    stages.extract(tmp_path / "c")
    rows = rows_of(tmp_path / "c")
    said = [" ".join(rows.text[half].dropna()) for half in (rows.start < 13, rows.start > 13)]
    assert (said, set(rows.speaker), set(rows.emotion)) == (["first still first,", "now second"], {"ann"}, {"calm"})


def test_rttm_turns_become_clips_and_placeholders_belong_to_their_recording(talk, tmp_path):
    write_audio(talk.with_name("other.wav"), speech(4, 200))
    turns = [("talk_calm", 0, 8, "SPEAKER_00"), ("talk_calm", 6, 6, "Bo"), ("other", 0, 2, "SPEAKER_00")]
    lines = [f"SPEAKER {file} 1 {start} {length} <NA> <NA> {name} <NA>" for file, start, length, name in turns]
    (tmp_path / "who.rttm").write_text("\n".join([*lines, "SPEAKER other 1 2 2 <NA> <NA> Bo <NA>"]))
    stages.harvest(tmp_path / "c", talk.parent, rttm=tmp_path / "who.rttm")
    stages.extract(tmp_path / "c")
    rows = rows_of(tmp_path / "c").fillna({"speaker": ""})
    assert rows[["start", "end", "speaker", "several_speakers"]].to_numpy().tolist() == [
        [0, 2, "other.wav#SPEAKER_00", False],
        [2, 4, "Bo", False],
        [0, 6, "talk_calm.wav#SPEAKER_00", False],
        [6, 8, "", True],
        [8, 12, "Bo", False],
    ]


@pytest.mark.parametrize(
    ("options", "message"), [({"pattern": "{speaker}.mp3"}, "No path"), ({"rttm": "x"}, "none of")]
)
def test_a_pattern_or_rttm_that_fits_nothing_is_a_mistake(options, message, talk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x").write_text("SPEAKER elsewhere 1 0 1 <NA> <NA> a")
    with pytest.raises(VoxmineError, match=message):
        stages.harvest(tmp_path / "c", talk, **options)


@pytest.mark.parametrize("file", ["talk", "my talk 2", "7"])
@pytest.mark.parametrize("speaker", ["Ann", "Ann Lee", "Speaker 1", "3"])
@pytest.mark.parametrize("rest", ["", " <NA>", " <NA> <NA>", " 0.9 <NA>"])
def test_names_in_an_rttm_file_may_hold_spaces(file, speaker, rest):
    line = f"SPEAKER {file} 1 0.5 2 <NA> <NA> {speaker}{rest}"
    assert parse_rttm(line.encode(), "") == {file: [Cue(0.5, 2.5, None, speaker)]}


def test_an_rttm_file_may_write_a_space_as_an_underscore(talk, tmp_path):
    (tmp_path / "who.rttm").write_text("SPEAKER my_talk 1 0 8 <NA> <NA> Bo <NA> <NA>")
    stages.harvest(tmp_path / "c", talk.rename(talk.with_name("my talk.wav")), rttm=tmp_path / "who.rttm")
    stages.extract(tmp_path / "c")
    assert set(rows_of(tmp_path / "c").speaker) == {"Bo"}


def test_a_cue_with_two_voices_is_nobody_s_turn(talk, tmp_path):
    cues = "00:00.000 --> 00:04.000\n<v Ann>3 < 4 > 2\n\n00:04.000 --> 00:08.000\n<v Bo>Yes\n<v Cy>No\n"
    talk.with_suffix(".vtt").write_text(cues)
    stages.harvest(tmp_path / "c", talk)
    stages.extract(tmp_path / "c")
    rows = rows_of(tmp_path / "c").fillna({"speaker": ""})[["speaker", "several_speakers", "text"]]
    assert rows.to_numpy().tolist() == [["Ann", False, "3 < 4 > 2"], ["", True, "Yes No"]]


def test_a_pattern_of_many_fields_soon_gives_up_on_another_name():
    assert fields_in("".join(f"{{f{n}}}" for n in range(12)) + ".wav", "/" + "a" * 200 + ".mp3") == {}


@given(st.text("a_/?*", max_size=4), st.text("a_/?*", max_size=4), st.lists(st.text("a_/", max_size=9), min_size=20))
def test_a_field_takes_as_little_as_it_can(before, after, paths):
    plain = f"{before}@{after}".translate(str.maketrans({"?": "[^/]", "*": "[^/]*?", "@": "(?P<x>[^/]+?)"}))
    for path in paths:
        found = re.search(f"(?:^|/){plain}$", path)
        assert fields_in(before + "{x}" + after, path) == (found.groupdict() if found else {})
