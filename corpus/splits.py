"""Train, validation and test splits that share no speaker, outlet or recording, and that survive a corpus's growth."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse
import scipy.sparse.csgraph

from . import schemas
from .catalogue import Catalogue

log = logging.getLogger(__name__)

SPLITS = ("train", "validation", "test")
SHARES = np.array([0.8, 0.1, 0.1])

# Even a speaker id that two tables disagree on ties its recording to that speaker's others, and so does one that a
# repost has. A recording that is largely a repost stays with its original; a shared jingle ties nothing.
_TIES = """
WITH present AS (SELECT DISTINCT recording_id FROM clips),
     kin AS (SELECT recording_id, original FROM copied_from WHERE share >= 0.2),
     voices AS (SELECT recording_id, speaker_key FROM entries JOIN speakers USING (alias))
SELECT 'recording:' || recording_id AS recording, 'speaker:' || speaker_key AS member FROM (
    FROM voices SEMI JOIN present USING (recording_id) UNION SELECT recording_id, speaker_key FROM clips
    UNION SELECT original, speaker_key FROM voices JOIN kin USING (recording_id)
) WHERE speaker_key NOT NULL
UNION SELECT 'recording:' || recording_id, 'outlet:' || outlet FROM clips
      WHERE outlet IS NOT NULL AND (speaker IS NULL OR local)
UNION SELECT 'recording:' || original, 'recording:' || recording_id FROM kin
UNION SELECT 'recording:' || recording_id, 'recording:' || recording_id FROM present
"""


@dataclass(frozen=True)
class Components:
    """The groups that must not be divided: one for each member (a recording, speaker or outlet), and for each clip."""

    members: np.ndarray
    of_member: np.ndarray
    of_clip: np.ndarray

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Components":
        catalogue.offer("ties", catalogue.query(_TIES))
        members = catalogue.query("SELECT DISTINCT member FROM ties ORDER BY 1")["member"]
        catalogue.offer("nodes", pa.table({"member": members, "node": np.arange(len(members))}))
        edges = catalogue.query(
            "SELECT a.node AS a, b.node AS b FROM ties t JOIN nodes a ON a.member = t.recording "
            "JOIN nodes b ON b.member = t.member"
        )
        ends = edges["a"].to_numpy(), edges["b"].to_numpy()
        graph = scipy.sparse.coo_array((np.ones(len(edges)), ends), shape=(len(members), len(members)))
        groups = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        nodes = catalogue.query(
            "SELECT node FROM clips JOIN nodes ON member = 'recording:' || recording_id ORDER BY number"
        )
        return cls(members.to_numpy(), groups, groups[nodes["node"].to_numpy()])


def assign_splits(catalogue: Catalogue) -> np.ndarray:
    """Each clip's split, as an index into `SPLITS`. New assignments are committed."""
    corpus, groups = catalogue.corpus, Components.of(catalogue)
    stored = corpus.read("splits", schemas.SPLITS)
    kept = dict(zip(stored["member"].to_pylist(), map(SPLITS.index, stored["split"].to_pylist()), strict=True))
    unset = len(SPLITS)
    before = np.array([kept.get(member, unset) for member in groups.members])
    split = np.full(groups.of_member.max() + 1, unset)
    np.minimum.at(split, groups.of_member, before)
    if moved := np.count_nonzero((before != unset) & (before != split[groups.of_member])):
        log.warning("%d recordings or speakers turned out to be tied to another split, and moved towards train", moved)

    sizes = np.bincount(groups.of_clip, minlength=len(split))
    held = np.bincount(split, sizes, unset + 1)[:unset]
    names = groups.members[np.unique(groups.of_member, return_index=True)[1]]
    # Groups too large for a small split go first; the rest come in the order of a hash, which is a random one.
    large = sizes * (sizes > 2 * SHARES.min() * sizes.sum())
    for group in sorted(
        np.flatnonzero(split == unset), key=lambda g: (-large[g], hashlib.sha256(names[g].encode()).digest())
    ):
        empty = [index for index in (0, 2, 1) if not held[index]]
        split[group] = empty[0] if empty else np.argmin((held + sizes[group] / 2) / SHARES)
        held[split[group]] += sizes[group]
    if np.any(before != split[groups.of_member]):
        kept |= dict(zip(groups.members, split[groups.of_member].tolist(), strict=True))
        rows = pa.table([list(kept), [SPLITS[index] for index in kept.values()]], schema=schemas.SPLITS)
        corpus.replace_table("splits", corpus.store.write_shard("splits", schemas.SPLITS, rows))
    return np.asarray(split[groups.of_clip])
