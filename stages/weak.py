"""An attribute's weak votes: mined from the metadata, and laid on the clips or speakers that they were cast for."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import scipy.sparse.csgraph

from ..corpus import schemas
from ..corpus.errors import listed
from ..harvest.mining import fields_in, mine
from ..harvest.voters import Speller, voters_of
from ..learning.ballots import Ballots
from .evidence import Evidence, groups_of

log = logging.getLogger(__name__)

_LEAST_GROUPS = 4
# A vote is on its part's clips, or on all of a known speaker's. Recordings that disagree divide one vote among them.
_CAST = """
WITH found AS (SELECT voter, code, item, recording, named AND list_contains($1::INTEGER[], voter) AS wide,
                      CASE WHEN wide THEN person ELSE item END AS subject
               FROM mined JOIN codes USING (value) JOIN cut USING (part_id) JOIN heard USING (clip_id)
               JOIN places USING (number)),
     counted AS (SELECT wide, subject, voter, code, count(DISTINCT recording) AS times, min(recording) AS recording
                 FROM found GROUP BY 1, 2, 3, 4),
     laid AS (SELECT subject AS item, voter, code, times, recording AS unit FROM counted WHERE NOT wide
              UNION ALL SELECT item, voter, code, times, -1 - subject FROM counted
              JOIN (SELECT DISTINCT item, person AS subject FROM places) USING (subject) WHERE wide),
     weighed AS (SELECT *, exp(greatest(times - max(times) OVER (PARTITION BY item, voter), -12)) AS weight FROM laid)
SELECT item::INTEGER AS row,
       (2 * voter + (count(*) OVER (PARTITION BY unit, voter, code) > 1)::INTEGER)::INTEGER AS voter,
       code::INTEGER AS outcome, (weight / sum(weight) OVER (PARTITION BY item, voter))::FLOAT AS share,
       times::INTEGER AS times, unit::INTEGER AS unit
FROM weighed ORDER BY 1, 2, 3
"""


@dataclass(frozen=True)
class WeakVotes:
    """`ballots` are on items, by the number of their first clip. Rule `n` is the voters `2n` and, if shared, `2n + 1`.

    `rules` gives the votes that each cast. `key` hashes all of it.
    """

    ballots: Ballots
    rules: list[tuple[str, int]]
    key: str


def weak_votes(evidence: Evidence, *, closed: bool = False) -> WeakVotes | None:
    """None if no rule votes. Unless they are declared or `closed`, the classes may gain those that rules name."""
    catalogue, attribute = evidence.catalogue, evidence.attribute
    if not attribute.guess:
        return None
    spell = Speller(attribute, evidence.vocabulary.classes, closed=closed or bool(attribute.classes))
    voters, fields = voters_of(catalogue.corpus.settings.rules, spell), fields_in(catalogue)
    for voter in voters:
        if not voter.built_in and fields.isdisjoint(voter.fields):
            log.warning(
                "voxmine.toml: %s reads %s, but the metadata has %s. Mend its fields.",
                *(voter.name, listed(voter.fields), listed(sorted(fields), 20) or "no field"),
            )
    if not (voters := [voter for voter in voters if fields.intersection(voter.fields)]):
        return None
    mine(catalogue, voters, spell)
    cast = dict(
        catalogue.rows("SELECT voter, count(DISTINCT part_id) FROM mined SEMI JOIN cut USING (part_id) GROUP BY 1")
    )
    for number, voter in enumerate(voters):
        if not voter.built_in and number not in cast:
            log.warning("voxmine.toml: %s casts no vote on %s", voter.name, attribute.name)
    if not cast:
        return None

    names = tuple(name for (name,) in catalogue.rows("SELECT DISTINCT value FROM mined ORDER BY 1"))
    recording, speaker = groups_of(catalogue, "recording_id"), groups_of(catalogue, "speaker_key")
    named = catalogue.query("SELECT speaker_key IS NOT NULL AS named FROM clips ORDER BY number")["named"]
    places = {"number": np.arange(catalogue.count), "item": evidence.owners, "recording": recording}
    catalogue.offer("places", pa.table(places | {"person": speaker, "named": named}))
    catalogue.offer("codes", pa.table({"value": names, "code": np.arange(len(names))}))
    wide = [number for number, voter in enumerate(voters) if "speaker" in (voter.level, attribute.level)]
    columns = [column.to_numpy() for column in catalogue.query(_CAST, wide).columns]
    catalogue.rows("DROP TABLE mined")
    if not len(columns[0]):
        return None

    choices = [circles(groups_of(catalogue, "outlet"), speaker, recording), circles(speaker, recording)]
    groups = _ranked(choices + [recording] * (not wide), columns[0])
    authors = np.repeat(pd.factorize(pd.Series([voter.author for voter in voters]))[0], 2)
    row, by, outcome, share, times, unit = columns
    ballots = Ballots(row, by, outcome, share, times, unit, groups, names, authors, np.tile([False, True], len(voters)))
    rules = [(voter.name, cast.get(number, 0)) for number, voter in enumerate(voters)]
    arrays = [hashlib.sha256(array.tobytes()).hexdigest() for array in (*columns, groups, authors)]
    return WeakVotes(ballots, rules, schemas.digest(arrays, names, rules))


def circles(*groupings: np.ndarray) -> np.ndarray:
    """For each clip, a group that none of `groupings` reaches out of. Each gives for a clip the first of its group."""
    count = len(groupings[0])
    ends = np.tile(np.arange(count), len(groupings)), np.concatenate(groupings)
    graph = scipy.sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def _ranked(choices: list[np.ndarray], voted: np.ndarray) -> np.ndarray:
    """The first grouping with enough groups to hold some out. Those with votes are numbered at random, the rest -1."""
    groups = next((groups for groups in choices if len(np.unique(groups[voted])) >= _LEAST_GROUPS), choices[-1])
    heard, ranks = np.unique(groups[voted]), np.full(len(groups), -1, np.int32)
    ranks[heard] = np.random.default_rng(0).permutation(len(heard))
    return ranks[groups]
