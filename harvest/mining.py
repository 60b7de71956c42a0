"""Text in, votes out. DuckDB does the matching: it spills to disk, and no pattern makes its RE2 backtrack."""

import re
from collections.abc import Iterable, Sequence

import duckdb
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import MOST_CLASSES
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError
from .voters import Speller, Voter

# Plain text is its words and stops, each between two spaces of its own. In a script without spaces, a sign is a word.
# A line is a title, a comment or a tag. Its length is bounded, as finding all of a pattern's matches can be quadratic.
_MACROS = r"""
CREATE OR REPLACE MACRO folded(text) AS replace(replace(lower(nfc_normalize(text)), 'ß', 'ss'), 'ς', chr(963));
CREATE OR REPLACE MACRO plain(text) AS replace(' ' || array_to_string(regexp_extract_all(
    regexp_replace(folded(text), 'n[''\x{2019}]t\b', ' not', 'g'),
    '(?:[^\PL\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\pN\pM])+|[\pL.,;:!?()|]'), '  ') || ' ', ' but ', ' , ');
CREATE OR REPLACE MACRO lines(field, text) AS list_transform(
    CASE WHEN field = 'tags' THEN regexp_split_to_array(text, '[;,|\r\n]') ELSE string_split(text, chr(10)) END,
    lambda line: trim(left(line, 5000), ' ' || chr(9) || chr(13)));
"""
_NEGATION = (
    "(?: (?:not|no|never|neither|nor|without|hardly|barely|cannot|isnt|arent|wasnt|dont|doesnt|didnt|aint"
    "|nicht|kein|keine|pas|não) (?: [^ .,;:!?()|]+ ){0,4}| (?:non|anti) )"
)
_LINES = """
SELECT part_id, field, unnest(lines(field, metadata[field])) AS line
FROM (SELECT part_id, metadata, untrusted, unnest($fields) AS field FROM entries WHERE current)
WHERE metadata[field] IS NOT NULL AND (field <> $imported OR field IN untrusted)
"""
_HITS = "CREATE OR REPLACE TEMP TABLE hits (part_id TEXT, field TEXT, line UBIGINT, voter INTEGER, found TEXT)"
_FOUND = f"SELECT voter, found FROM hits GROUP BY ALL ORDER BY count(*) DESC, voter, found LIMIT {100 * MOST_CLASSES}"
# The user's rules silence the built-in ones on a line. A field speaks only if one value has over 2/3 of its mentions.
_MINED = """
CREATE OR REPLACE TEMP TABLE mined AS
WITH said AS (SELECT * FROM hits JOIN meanings USING (voter, found)
              QUALIFY own OR NOT bool_or(own) OVER (PARTITION BY part_id, field, line)),
     clear AS (SELECT part_id, field, value, count(DISTINCT line) AS lines FROM said GROUP BY 1, 2, 3
               QUALIFY $several OR 3 * lines > 2 * sum(lines) OVER (PARTITION BY part_id, field))
SELECT DISTINCT part_id, voter, value FROM said JOIN clear USING (part_id, field, value) WHERE allowed
"""
_SETS = """
CREATE OR REPLACE TEMP TABLE mined AS
SELECT part_id, voter, string_agg(value, ';' ORDER BY value) AS value FROM mined GROUP BY ALL
"""
_OTHERWISE = """
INSERT INTO mined SELECT DISTINCT part_id, $voter, $value FROM entries
WHERE current AND list_has_any(map_keys(metadata), $fields)
      AND part_id NOT IN (SELECT part_id FROM hits JOIN meanings USING (voter, found) WHERE own)
"""
_MEANINGS = pa.schema(
    {"voter": pa.int32(), "found": schemas.TEXT, "value": schemas.TEXT, "own": pa.bool_(), "allowed": pa.bool_()}
)
_TERMS = r"""
WITH texts AS (SELECT part_id, field, regexp_replace(plain(line), $negation, ' , ', 'g') AS text
               FROM ({lines}) SEMI JOIN {parts} USING (part_id)),
     split AS (SELECT part_id, field, string_split(trim(text), '  ') AS words FROM texts)
SELECT DISTINCT part_id, term FROM (
    SELECT part_id, unnest(words || list_transform(words[2:], lambda word, i: words[i] || ' ' || word)) AS term
    FROM split
    UNION ALL SELECT part_id, array_to_string(words, ' ') FROM split WHERE field = 'tags'
) WHERE regexp_full_match(term, '[\pL\pN\pM ]{{1,40}}') AND regexp_matches(term, '\pL')
"""


def fields_in(catalogue: Catalogue) -> set[str]:
    return {key for (key,) in catalogue.rows("SELECT DISTINCT unnest(map_keys(metadata)) FROM entries WHERE current")}


def plain(catalogue: Catalogue, texts: Iterable[str]) -> list[str]:
    """Each text in the form in which it is matched."""
    catalogue.rows(_MACROS)
    return list(catalogue.rows("SELECT list_transform(?::TEXT[], lambda text: plain(text))", list(texts))[0][0])


def mine(catalogue: Catalogue, voters: Sequence[Voter], spell: Speller) -> None:
    """Fill the table `mined` with a `part_id`, a `voter` (by index) and a `value` for each vote."""
    catalogue.rows(_MACROS + _HITS)
    values = [_search(catalogue, number, voter, spell.attribute.key) for number, voter in enumerate(voters)]
    meanings = []
    for number, found in catalogue.rows(_FOUND):
        voter = voters[number]
        text = values[number].get(found, voter.value or found)
        value = spell(text, built_in=voter.built_in)
        # A class that is not the user's casts no vote, but still makes "sad and scared" unclear.
        if value or voter.phrases:
            meanings.append((number, found, value or text, not voter.built_in, value is not None))
    rows = [dict(zip(_MEANINGS.names, meaning, strict=True)) for meaning in meanings]
    catalogue.offer("meanings", pa.Table.from_pylist(rows, _MEANINGS))
    _run(catalogue, _MINED, several=spell.attribute.kind == "tags")
    if spell.attribute.kind == "tags":
        catalogue.rows(_SETS)
    for number, voter in enumerate(voters):
        if voter.otherwise and (value := spell(voter.otherwise, built_in=False)):
            _run(catalogue, _OTHERWISE, voter=number, value=value, fields=list(voter.fields))
    catalogue.rows("DROP TABLE hits")


def _search(catalogue: Catalogue, number: int, voter: Voter, key: str) -> dict[str, str]:
    """Add what one voter finds to `hits`. Returns the values of its phrases, by what is found for each."""

    def insert(found: str, where: str = "true", **parameters: object) -> None:
        sql = f"SELECT part_id, field, hash(line) AS line, {number}, {found} AS found FROM ({_LINES}) WHERE {where}"
        # In the user's own table, a column named like the attribute holds imported labels.
        common = {"fields": list(voter.fields), "imported": key if voter.built_in else ""}
        _run(catalogue, f"INSERT INTO hits SELECT DISTINCT * FROM ({sql}) WHERE found <> ''", **common, **parameters)

    phrases, labels = (
        dict(zip(plain(catalogue, texts), texts.values(), strict=True)) for texts in (voter.phrases, voter.labels)
    )
    if phrases:
        # A negated phrase is matched with its negation, and so is not among the phrases.
        choices = _either(sorted(phrases, key=len, reverse=True))
        insert(
            "unnest(list_intersect(regexp_extract_all(plain(line), $pattern), $phrases))",
            "regexp_matches(folded(line), $quick)",
            pattern=f"{choices}|{_NEGATION}(?:{choices})",
            phrases=list(phrases),
            quick=_either({max(phrase.split(), key=_telling, default="") for phrase in phrases}),
        )
    if labels:
        insert("'=' || plain(line)", "list_contains($labels, plain(line))", labels=list(labels))
    if voter.pattern:
        group = int(_has_group(catalogue, voter) and not voter.value)
        insert(f"unnest(regexp_extract_all(line, $pattern, {group}, 'i'))", pattern=voter.pattern)
    if not (phrases or labels or voter.pattern):
        insert("left(line, 100)")
    return phrases | {"=" + label: value for label, value in labels.items()}


def _has_group(catalogue: Catalogue, voter: Voter) -> bool:
    try:
        catalogue.rows("SELECT regexp_matches('', ?)", voter.pattern)
    except duckdb.Error as error:
        raise VoxmineError(
            f"voxmine.toml: the pattern of {voter.name} cannot be used ({str(error).splitlines()[0]}). "
            "Write it in RE2's syntax, which has no look-around and no back-references."
        ) from None
    try:  # the empty choice always matches, and asking a match for a group that it lacks is an error
        catalogue.rows("SELECT regexp_extract_all('x', ?, 1)", f"|{voter.pattern}")
    except duckdb.InvalidInputException:
        return False
    return True


def _telling(word: str) -> int:
    """How well a word of a plain phrase picks out the raw lines that may hold it. Some are not in the raw line."""
    return 0 if word in ("not", ",") else len(word)


def _either(texts: Iterable[str]) -> str:
    return "|".join(re.sub(r"[.?()|]", r"\\\g<0>", text) for text in texts)


def _run(catalogue: Catalogue, sql: str, **parameters: object) -> None:
    names = list(parameters)
    catalogue.rows(re.sub(r"\$([a-z]+)", lambda name: f"${names.index(name[1]) + 1}", sql), *parameters.values())


def find_terms(catalogue: Catalogue, parts: str, fields: Sequence[str]) -> None:
    """Fill the table `terms` with the tags, words and pairs of words, unless negated, of each `part_id` in `parts`."""
    catalogue.rows(_MACROS)
    sql = "CREATE OR REPLACE TEMP TABLE terms AS " + _TERMS.format(lines=_LINES, parts=parts)
    _run(catalogue, sql, fields=list(fields), imported="", negation=f"{_NEGATION} [^ ]+ ")
