"""The votes and tables that bear on an attribute, joined to today's clips, and the labels that follow from them."""

import functools
import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..corpus.attributes import WELL_KNOWN, Attribute, Vocabulary, declare
from ..corpus.catalogue import Catalogue
from ..corpus.errors import listed
from ..corpus.rules import with_ruled
from ..learning.consensus import HUMAN, ORIGIN_NAMES, SPEAKER, Labels, resolve, with_guesses
from ..learning.crowd import Crowd, fit_crowd
from ..learning.spreading import contested

log = logging.getLogger(__name__)

AUDIT = "audit/"  # how an audit's reason begins. Other reasons begin with a file's name, which has no slash.
NOTHING_TO_LABEL = "There is nothing to label. Name an attribute, as in --attribute emotion."

# A vote on a span counts for a clip that it largely shares, unless some vote is the clip's own: one on exactly its
# span, or on a whole recording that has no other clip. Those two are the same thing, so a voter's later one stands.
ON_CLIPS = """
SELECT DISTINCT * EXCLUDE (exact, own) FROM (
    SELECT c.number, v.*, v.start IS NOT DISTINCT FROM c.start AND v."end" IS NOT DISTINCT FROM c."end" AS exact,
           count(DISTINCT c.number) OVER (PARTITION BY v.recording_id, v.start, v."end", voter, kind, value) > 1
           AS shared, exact OR (v.start IS NULL AND v."end" IS NULL AND NOT shared) AS own
    FROM claims v JOIN heard c USING (recording_id)
    WHERE least(c."end", v."end") - greatest(c.start, v.start)
          >= greatest(0.5 * least(c."end" - c.start, v."end" - coalesce(v.start, 0)), 0.2 * (c."end" - c.start))
) QUALIFY NOT bool_or(own) OVER (PARTITION BY number, kind)
    OR (own AND rank() OVER (PARTITION BY number, kind, voter, recording_id, own ORDER BY time DESC, exact DESC) = 1)
UNION ALL
SELECT c.number, v.*, false FROM claims v JOIN aliases s ON v.speaker = s.alias
JOIN clips c USING (speaker_key)
"""
_SPENT = f"kind IN ('answer', 'check') AND value IS NOT NULL AND reason NOT LIKE '{AUDIT}%'"
_EVIDENCE = f"""
WITH claims AS (SELECT * FROM latest WHERE attribute = $1)
SELECT number, CASE WHEN kind <> 'flag' THEN value END AS value, kind = 'answer' AS answer, reason, shared,
       speaker IS NULL AS direct, kind, voter FROM ({ON_CLIPS})
UNION ALL
SELECT number, metadata[$1], false, coalesce(table_name, e.source) || ', row ' || row,
       count(DISTINCT number) OVER (PARTITION BY e.source, row) > 1, true, 'imported', ''
FROM entries e JOIN cut USING (part_id) JOIN heard USING (clip_id) JOIN sources s ON s.source = e.source
WHERE current AND metadata[$1] IS NOT NULL AND $1 NOT IN untrusted
ORDER BY 1, 2, 3, 4, 8
"""


def attributes_in_use(catalogue: Catalogue) -> tuple[Attribute, ...]:
    """Those that are declared or, until one is, the well-known ones that tables have labels for; and those of rules."""
    settings = catalogue.corpus.settings
    return with_ruled(settings.attributes or _in_tables(catalogue), settings.rules)


def _in_tables(catalogue: Catalogue) -> tuple[Attribute, ...]:
    keys = catalogue.rows(
        "SELECT key FROM (SELECT untrusted, unnest(map_keys(metadata)) AS key FROM entries) WHERE key NOT IN untrusted "
        "UNION SELECT attribute FROM votes ORDER BY 1"
    )
    found = []
    for attribute in (declare(key) for (key,) in keys if key in WELL_KNOWN):
        try:
            Evidence(catalogue, attribute)
            found.append(attribute)
        except ValueError as error:
            log.warning("%s is left out: %s", attribute.name, error)
    return tuple(found)


def declare_all(
    declared: Iterable[Attribute], texts: Iterable[str | Attribute]
) -> tuple[list[Attribute], tuple[Attribute, ...]]:
    """The attributes that `texts` declare or name, and all that are `declared` once those are among them."""
    known = {attribute.key: attribute for attribute in declared}
    named = [
        text if isinstance(text, Attribute) else declare(text, known.values())
        for text in ([texts] if isinstance(texts, str) else texts)
    ]
    chosen = {attribute.key: attribute for attribute in named}
    return list(chosen.values()), tuple((known | chosen).values())


def answers_spent(catalogue: Catalogue) -> int:
    """What counts against `grow`'s budget."""
    return int(catalogue.rows(f"SELECT count(*) FROM latest WHERE {_SPENT}")[0][0])


def groups_of(catalogue: Catalogue, *columns: str) -> np.ndarray:
    """For each clip, the number of the first clip that has the same value in the first of `columns` that it has."""
    key = f"coalesce({', '.join([*columns, 'clip_id'])})"
    first = catalogue.query(f"SELECT min(number) OVER (PARTITION BY {key}) AS first FROM clips ORDER BY number")
    return np.asarray(first["first"].to_numpy())


@dataclass(frozen=True)
class Grown:
    """Labels with the model's guesses filled in; for a number, the interval of each guess."""

    labels: Labels
    low: np.ndarray
    high: np.ndarray


class Evidence:
    """`more` are further values that fix the classes' names, such as an oracle's."""

    def __init__(self, catalogue: Catalogue, attribute: Attribute, more: Iterable[str] = ()) -> None:
        self.catalogue, self.attribute = catalogue, attribute
        votes = catalogue.query(_EVIDENCE, attribute.key).to_pandas()
        unknown = votes.number[votes.value.isna() & votes.kind.isin(["answer", "flag"])]
        self.skipped = np.isin(np.arange(catalogue.count), unknown)  # asked, but someone could not tell
        self.vocabulary = Vocabulary(attribute, [*votes.value.dropna().tolist(), *more])
        first = votes.drop_duplicates("value").dropna(subset="value")
        spelt = {
            text: self.vocabulary.value(text, where) for text, where in zip(first.value, first.reason, strict=True)
        }
        votes = votes.assign(value=votes.value.map(spelt).astype(object))
        self.cast = votes[votes.kind != "imported"]  # all that people did, skips and checks included
        votes = votes[votes.kind.isin(["answer", "imported"])].dropna(subset="value")
        partial = (
            votes.shared & ~votes.answer & (votes.value != attribute.background) & (attribute.background is not None)
        )
        self.votes, self.partial = votes[~partial], votes[partial]

    @property
    def actively_chosen(self) -> bool:
        """Whether a model picked some of the answered clips, so that they are no fair sample."""
        return bool((self.votes.answer & self.votes.reason.str.match("coverage|margin|audit")).any())

    @functools.cached_property
    def owners(self) -> np.ndarray:
        speaker = self.attribute.level == "speaker"
        return groups_of(self.catalogue, "speaker_key") if speaker else np.arange(self.catalogue.count)

    @functools.cached_property
    def hints(self) -> np.ndarray:
        """For each clip, its recording's class where that holds for only some of its clips, and otherwise None."""
        hints = np.full(self.catalogue.count, None, object)
        hints[self.partial.number] = self.partial.value
        return hints

    @functools.cached_property
    def crowd(self) -> Crowd:
        cast, imported = self.cast[self.cast.kind.isin(["answer", "check"])], self.votes[~self.votes.answer]
        answers = cast.assign(subject=self.owners[cast.number], rater=cast.voter).dropna(subset="value")
        known = pd.Series(imported.value.to_numpy(), self.owners[imported.number])
        known = known[known.index.isin(answers.subject)].to_dict()
        once = answers.drop_duplicates(["subject", "rater", "kind"])
        return fit_crowd(once, known, numeric=self.attribute.kind == "number")

    def labels(self) -> Labels:
        """From votes alone."""
        votes = self.votes
        columns = votes.number.to_numpy(), votes.value.to_numpy(), votes.answer.to_numpy(bool)
        weights = None
        if self.cast.voter.nunique() > 1 or (self.cast.kind == "check").any():
            trust = {name: rater.trust for name, rater in self.crowd.raters.items()}
            weights = votes.voter.map(trust).where(votes.answer, 1).to_numpy(float)
        labels = resolve(*columns, self.owners, numeric=self.attribute.kind == "number", weights=weights)
        heard = np.isin(np.arange(len(self.owners)), votes.number[votes.answer & votes.direct])
        labels.origins[(labels.origins == HUMAN) & ~heard] = SPEAKER
        return labels

    def grown(self, labels: Labels | None = None) -> Grown:
        """`labels`, by default those of the votes, with the model's guesses in the gaps."""
        self.catalogue.offer_table("guesses", guesses_table(self.attribute), schemas.GUESSES)
        sql = (
            "SELECT number, value, confidence, low, high, list_position(?, g.origin) AS origin "
            "FROM guesses g JOIN clips USING (clip_id) WHERE ? ORDER BY number, origin"
        )
        guesses = self.catalogue.query(sql, ORIGIN_NAMES[1:].tolist(), self.attribute.guess).to_pandas()
        if self.attribute.kind != "number":
            # A model may know classes that no vote has yet, and spell one as the votes no longer do.
            names = guesses.value.unique()
            self.vocabulary = self.vocabulary.extended(names)
            guesses["value"] = guesses.value.map({name: self.vocabulary.value(name, "The model") for name in names})
            guesses["confidence"] = contested(guesses)
        columns = guesses.number.to_numpy(), guesses.value.to_numpy(object), guesses.confidence.to_numpy(float)
        labels, taken = with_guesses(labels or self.labels(), *columns, self.owners)
        labels.origins[taken >= 0] = guesses.origin.to_numpy()[taken[taken >= 0]]
        return Grown(labels, *(np.append(guesses[side].to_numpy(float), np.nan)[taken] for side in ("low", "high")))

    def warn_of_ties(self, labels: Labels) -> None:
        if labels.tied.any():
            self.catalogue.offer("tied", pd.DataFrame({"number": np.flatnonzero(labels.tied)}))
            names = self.catalogue.rows("SELECT DISTINCT source FROM clips JOIN tied USING (number) ORDER BY 1")
            log.warning(
                "The votes on %s disagree, so it is left empty for %s",
                self.attribute.name,
                listed(name for (name,) in names),
            )


def guesses_table(attribute: Attribute) -> str:
    """Declaring an attribute anew, at another level or with other classes, leaves its old guesses behind."""
    meaning = attribute.level, attribute.kind, attribute.classes, attribute.background, attribute.tolerance
    return f"guesses/{attribute.key}/{schemas.digest(*meaning)}"
