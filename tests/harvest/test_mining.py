import itertools
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmine.corpus import schemas
from voxmine.corpus.attributes import declare
from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.rules import Rule, with_ruled
from voxmine.corpus.settings import parse_settings
from voxmine.harvest.mining import find_terms, mine
from voxmine.harvest.voters import Speller, voters_of

DB = duckdb.connect()


def catalogue_of(*entries, trusted=False):
    columns = {
        "part_id": [str(number) for number in range(len(entries))],
        "metadata": pa.array([list(entry.items()) for entry in entries], pa.map_(schemas.TEXT, schemas.TEXT)),
    }
    untrusted = pa.array([[] if trusted else list(entry) for entry in entries], pa.list_(schemas.TEXT))
    DB.register("entries", pa.table(columns | {"current": [True] * len(entries), "untrusted": untrusted}))
    return SimpleNamespace(offer=DB.register, rows=lambda sql, *parameters: DB.execute(sql, parameters).fetchall())


def votes(attribute, metadata, *rules, known=(), trusted=False):
    attribute, catalogue = declare(attribute), catalogue_of(metadata, trusted=trusted)
    spell = Speller(attribute, attribute.classes or known, closed=bool(attribute.classes))
    mine(catalogue, [voter for voter in voters_of(rules, spell) if metadata.keys() & set(voter.fields)], spell)
    return [value for (value,) in catalogue.rows("SELECT value FROM mined ORDER BY voter")]


@pytest.mark.parametrize(
    ("attribute", "title", "expected"),
    [
        ("gender", "FEMALE voice", ["female"]),
        ("gender", "A woman's story", ["female"]),
        ("gender", "Human, German, mañana, manège, Malediction", []),
        ("gender", "male and female voices", []),
        ("gender", "non-native female speaker", ["female"]),
        ("gender", "a non-binary speaker", ["other"]),
        ("sex", "MÄNNLICH", ["male"]),
        ("emotion", "not angry", []),
        ("emotion", "She isn't very angry", []),
        ("emotion", "He doesn\u2019t sound angry", []),
        ("emotion", "neither angry nor sad", []),
        ("emotion", "not sad but angry", ["angry"]),
        ("emotion", "Not a drill! Angry, angry customer", ["angry"]),
        ("emotion", "unhappy", ["sad"]),
        ("emotion:clip:class:sad,happy", "sad and scared", []),
        ("age", "A 7-year-old reads 20 poems", ["7.0"]),
        ("age", "a 300 year old tree, a 2.5 year old car", []),
        ("age_group", "an old man remembers", ["senior"]),
        ("accent", "Scottish accent", ["scottish"]),
        ("accent", "Scottish castles", []),
        ("language", "A poem in German", ["de"]),
    ],
)
def test_built_in_rules_read_whole_words_and_negations(attribute, title, expected):
    assert votes(attribute, {"title": title}) == expected


@pytest.mark.parametrize(
    ("attribute", "known", "metadata", "expected"),
    [
        ("gender", ["F", "M"], {"tags": "news|woman"}, ["F"]),
        ("gender", ["Female"], {"gender": "female"}, ["Female"]),
        ("gender", ["Female"], {"sex": "M"}, ["male"]),
        ("gender", ["0", "1"], {"tags": "female"}, []),
        ("gender:speaker:class:F,M", [], {"gender": "other"}, []),
        ("gender", [], {"tags": "male\nfemale"}, []),
        ("emotion", ["anger", "joy"], {"tags": "#Angry, rant"}, ["anger"]),
        ("language", ["English"], {"language": "en-GB"}, ["English"]),
        ("language", ["en"], {"language": "fi"}, ["fi"]),
        ("fluency:speaker:class", ["native", "non-native"], {"tags": "talk;Non-Native"}, ["non-native"]),
        ("noises:clip:tags", ["cough", "laugh"], {"tags": "laugh,cough,fun"}, ["cough;laugh"]),
        ("age", [], {"age": "unknown"}, []),
    ],
)
def test_votes_take_the_users_spelling_and_invent_no_second_one(attribute, known, metadata, expected):
    assert votes(attribute, metadata, known=known) == expected


def test_a_tables_own_column_is_no_weak_vote():
    assert votes("gender", {"gender": "male"}, trusted=True) == []


def test_many_comments_are_one_vote():
    comments = "\n".join([*(f"so angry {n}" for n in range(99)), "sad"])
    assert votes("emotion", {"comments": comments}) == ["angry"]


def test_the_users_rules():
    native = Rule("fluency", "native", ("native", "母语"), otherwise="learner")
    for title, value in (
        ("NATIVE!", "native"),
        ("我的母语是", "native"),
        ("non-native", "learner"),
        ("natives", "learner"),
    ):
        assert votes("fluency:speaker:class", {"title": title}, native) == [value]
    assert votes("emotion", {"title": "Crying with laughter"}, Rule("emotion", "happy", ("with laughter",))) == [
        "happy"
    ]
    assert votes("age", {"bio": "Alter: 41,5"}, Rule("age", pattern=r"alter: ([\d,]+)", fields=("Bio",))) == ["41.5"]
    assert votes("style", {"title": "ASMR"}, Rule("style", pattern="asmr|rap")) == ["ASMR"]
    assert votes("emotion", {"mood": "Anger"}, Rule("emotion", fields=("mood",)), known=["angry"]) == ["angry"]


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert votes("emotion", {"title": "a" * 100_000 + "!"}, Rule("emotion", "sad", pattern="^(a+)+b$")) == []


@given(st.text(max_size=20), st.text(st.characters(codec="utf-8"), min_size=1, max_size=8).filter(str.isalnum))
def test_any_word_finds_itself_whatever_follows(rest, word):
    rule = Rule("thing", "yes", (word,))
    assert votes("thing:clip:class", {"title": f"{word} . {rest}"}, rule) == ["yes"]


def test_the_order_of_rules_does_not_settle_a_text_that_names_both():
    rules = Rule("side", "left", ("left",)), Rule("side", "right", ("right",))
    for order in itertools.permutations(rules):
        assert votes("side:clip:class", {"title": "left or right"}, *order) == []


def test_mistakes_name_the_rule():
    for rule, message in (
        (Rule("emotion", "sad", pattern="(?<=a)b", name="mine"), r"pattern of rule 1 \(mine\).*RE2"),
        (Rule("emotion", "cross", ("cross",)), "rule 1 votes for 'cross', but emotion is one of sad, happy"),
    ):
        with pytest.raises(VoxmineError, match=message):
            votes("emotion:clip:class:sad,happy", {"title": "a"}, rule)
    with pytest.raises(VoxmineError, match="rule 1 is about 'emtion'"):
        with_ruled([], [Rule("emtion", fields=("mood",))])
    with pytest.raises(VoxmineError, match="A rule for emotion looks for nothing"):
        parse_settings(b'format = 1\n[[rules]]\nattribute = "emotion"', "voxmine.toml")


def test_terms_are_tags_words_and_pairs_that_are_not_negated():
    catalogue = catalogue_of({"tags": "Very deep voice;2020", "title": "Loud, not angry", "feed": "x"})
    find_terms(catalogue, "entries", ["tags", "title"])
    assert {term for (term,) in catalogue.rows("SELECT term FROM terms")} == {
        *("very", "deep", "voice", "very deep", "deep voice", "very deep voice", "loud")
    }
