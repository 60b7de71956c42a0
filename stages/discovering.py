"""`discover`: propose new attributes, from terms that the voice predicts and from clusters of voices."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import tomlkit

from ..corpus.attributes import RESERVED, WELL_KNOWN, column_key
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from ..harvest.mining import find_terms, plain
from ..harvest.voters import Speller, voters_of
from ..learning.clusters import clusters_of
from ..learning.screening import LEAST_UPLOADERS, Screen, area_under_curve, merged
from ..learning.space import Basis, Scale
from .discovery import ClusterProposal, Discovery, Example, TermProposal
from .engine import Engine, Job, run_job
from .evidence import Evidence, attributes_in_use, groups_of
from .pooling import Layout, Sheet
from .sets import BAGS, feature_names, learning_sets
from .weak import circles

FIELDS = ("tags", "title", "comments")
RISK = 0.02
MOST_CLIPS, MOST_UPLOADERS, MOST_TERMS = 4000, 600, 2000
_A_RECORDING = 4  # clips
_ENOUGH_UPLOADERS = 8  # with fewer, even a term that all of them bear out could be chance
_SHOWN = 3
_CLIPS = f"""
SELECT source, start / {RATE} AS start, "end" / {RATE} AS "end", clip_id, speaker_key AS speaker
FROM clips SEMI JOIN drawn USING (number) ORDER BY number
"""
_FOUND = f"""
WITH found AS (SELECT DISTINCT term, recording, uploader FROM terms JOIN sampled USING (part_id)),
     common AS (SELECT term FROM found GROUP BY term
                HAVING count(DISTINCT uploader) >= {LEAST_UPLOADERS} AND count(*) <= ? - {LEAST_UPLOADERS}
                ORDER BY count(DISTINCT uploader) DESC, count(*) DESC, term LIMIT ?)
SELECT term, list(recording) FROM found SEMI JOIN common USING (term) GROUP BY term ORDER BY length(term), term
"""


@dataclass(frozen=True)
class _Sample:
    """A row is a recording, or a table's span of one, heard through a few clips; `clips` describes the first.

    `named` [row, feature] are standardised features, with the `names`. `found` is [term, row].
    """

    clips: pd.DataFrame
    uploaders: np.ndarray
    voices: np.ndarray
    named: np.ndarray
    names: list[str]
    terms: list[str]
    found: np.ndarray

    def examples(self, rows: np.ndarray) -> list[Example]:
        """The first of `rows`, from different uploaders where there are any."""
        rows = rows[np.argsort(pd.Series(self.uploaders[rows]).duplicated().to_numpy(), kind="stable")[:_SHOWN]]
        return [
            Example(**clip) for clip in self.clips.loc[rows, ["source", "start", "end", "clip_id"]].to_dict("records")
        ]

    def features(self, members: np.ndarray) -> dict[str, float]:
        """Those that differ most from the other rows', leaving out any that repeats an earlier one."""
        gaps, chosen = self.named[members].mean(axis=0) - self.named[~members].mean(axis=0), list[int]()
        for index in np.argsort(-np.abs(gaps))[: min(200, np.count_nonzero(gaps))]:
            alike = (abs(np.corrcoef(self.named[:, index], self.named[:, other])[0, 1]) > 0.8 for other in chosen)
            chosen += [index] * (len(chosen) < _SHOWN and not any(alike))
        return {self.names[index]: round(float(gaps[index]), 2) for index in chosen}


@rereading
def discover(
    corpus: Location,
    *,
    sets: Iterable[str] = (),
    risk: float = RISK,
    clusters: bool = True,
    seed: int = 0,
    engine: Engine | None = None,
) -> Discovery:
    """Propose attributes from a bounded sample, changing nothing. `risk` is the chance that any term is a false find.

    An uploader is a feed, channel or uploader, else a speaker, else a recording; those that share a speaker are one.
    """
    if not 0.001 <= risk < 1 or not 0 <= seed < 2**32:
        raise VoxmineError(f"The risk is {risk:g} and the seed {seed}. Give a share from 0.001, and a seed from 0.")
    opened, rng = Corpus(corpus), np.random.default_rng(seed)
    with Catalogue(opened) as catalogue:
        layout = Layout(catalogue, learning_sets(opened, sets))
        sample = _draw(catalogue, layout, rng, engine)
        known = _known_terms(catalogue)
        taken = {*RESERVED, *(attribute.key for attribute in attributes_in_use(catalogue))}
        alone = catalogue.rows("SELECT count(*) FROM clips WHERE outlet IS NULL AND speaker IS NULL")[0][0]
    count, notes = int(sample.uploaders.max()) + 1, []
    if count < _ENOUGH_UPLOADERS:
        notes.append(
            f"No term is tested: that takes {_ENOUGH_UPLOADERS} uploaders that share no speaker. Harvest more."
        )
    elif not sample.terms:
        notes.append(
            f"No term is tested: no tag, or word of a title or comment, is on some recordings of {LEAST_UPLOADERS} "
            "uploaders and not on others. A table can give them in the columns tags, title and comments."
        )
    elif alone:
        notes.append(f"{alone:,} clips have no known uploader or speaker, so their recordings count as uploaders.")
    tried = len(sample.terms) * (count >= _ENOUGH_UPLOADERS)
    terms, old = _terms(sample, risk, known, taken, rng) if tried else ([], {})
    voices = _clusters(sample, taken, seed) if clusters else []
    return Discovery(len(sample.uploaders), count, tried, terms, voices, old, notes)


def _draw(catalogue: Catalogue, layout: Layout, rng: np.random.Generator, engine: Engine | None) -> _Sample:
    """Every uploader's first recording before any one's second."""
    sql = "SELECT min(part_id) AS part_id FROM clips JOIN cut USING (clip_id) GROUP BY number ORDER BY number"
    parts = catalogue.query(sql)["part_id"].combine_chunks()
    uploader = circles(*(groups_of(catalogue, key) for key in ("outlet", "speaker_key", "recording_id")))
    clips = rng.permutation(layout.order)
    clips = clips[np.isin(uploader[clips], rng.permutation(np.unique(uploader[clips]))[:MOST_UPLOADERS])]
    part = parts.dictionary_encode().indices.to_numpy()
    drawn = pd.DataFrame({"number": clips, "part": part[clips], "uploader": uploader[clips]})
    drawn = drawn.groupby("part").head(_A_RECORDING)
    turn = drawn.assign(order=pd.factorize(drawn.part)[0]).groupby("uploader").order.rank(method="dense")
    drawn = drawn.assign(turn=turn).sort_values(["turn", "part"], kind="stable")[:MOST_CLIPS].sort_values("number")
    numbers, rows = drawn.number.to_numpy(), pd.factorize(drawn.part)[0]
    first = np.unique(rows, return_index=True)[1]
    uploaders = pd.factorize(uploader[numbers[first]])[0]

    named = min(range(len(layout.sets)), key=lambda n: (layout.sets[n] == BAGS, layout.widths[n]))
    job = Job("discover", 1, "samples", 0, layout.corpus)
    ((voices, features),) = run_job(engine, job, _voices, [(layout.sheet(numbers), rows, named)])
    catalogue.offer("drawn", pa.table({"number": numbers[first]}))
    sampled = {"part_id": parts.take(numbers[first]), "recording": np.arange(len(first)), "uploader": uploaders}
    catalogue.offer("sampled", pa.table(sampled))
    find_terms(catalogue, "sampled", FIELDS)
    terms = catalogue.rows(_FOUND, len(first), MOST_TERMS)
    found = np.array([np.isin(np.arange(len(first)), members) for _, members in terms]).reshape(-1, len(first))
    names, described = feature_names(catalogue.corpus, layout.sets[named]), catalogue.query(_CLIPS).to_pandas()
    return _Sample(described, uploaders, voices, features, names, [term for term, _ in terms], found)


def _voices(batch: Sequence[tuple[Sheet, np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """On a worker: the mean over each row's clips of all sets in a few axes each, and of one set's features."""
    ((sheet, rows, named),) = batch
    means = [pd.DataFrame(Scale.of(values)(values)).groupby(rows).mean().to_numpy() for values in sheet.features()]
    return np.hstack([Basis.of(scores)(scores) for scores in means]), means[named]


def _known_terms(catalogue: Catalogue) -> dict[str, str]:
    """The words that the rules of attributes in use read, each with its attribute."""
    known: dict[str, str] = {}
    for attribute in attributes_in_use(catalogue):
        if attribute.key not in FIELDS:
            spell = Speller(attribute, Evidence(catalogue, attribute).vocabulary.classes, closed=False)
            voters = voters_of(catalogue.corpus.settings.rules, spell)
            words = [attribute.name, *spell.known.values(), *(w for v in voters for w in (*v.phrases, *v.labels))]
            known |= {" ".join(term.split()): attribute.name for term in plain(catalogue, words)}
    return known


def _terms(
    sample: _Sample, risk: float, known: dict[str, str], taken: set[str], rng: np.random.Generator
) -> tuple[list[TermProposal], dict[str, list[str]]]:
    screen = Screen(sample.voices, sample.uploaders)
    tested, proposals, old = screen.test(sample.found, rng), [], dict[str, list[str]]()
    passed = np.flatnonzero(tested.p <= risk)
    passed = passed[np.argsort(-tested.strength[passed], kind="stable")]
    for group in merged([sample.terms[index] for index in passed], sample.found[passed]):
        best, terms = passed[group[0]], [sample.terms[index] for index in passed[group]]
        if attributes := [known[term] for term in terms if term in known]:
            old.setdefault(attributes[0], []).extend(terms)
            continue
        found, level = sample.found[best], "clip" if tested.within[best] else "speaker"
        scores, rows = screen.scores(found, within=bool(tested.within[best])), np.flatnonzero(found)
        name = _free_name(terms[0], taken)
        rule = {"attribute": name, "value": "yes", "words": terms[:10], "otherwise": "no", "fields": list(FIELDS)}
        uploaders, auc = len(np.unique(sample.uploaders[rows])), round(area_under_curve(scores, found), 3)
        shown = sample.features(found), sample.examples(rows[np.argsort(-scores[rows])]), _toml(name, level, [rule])
        proposals.append(TermProposal(terms, level, len(rows), uploaders, float(tested.p[best]), auc, *shown))
    return proposals, old


def _clusters(sample: _Sample, taken: set[str], seed: int) -> list[ClusterProposal]:
    proposals = []
    for number, rows in enumerate(clusters_of(sample.voices, seed), 1):
        members, name = np.isin(np.arange(len(sample.voices)), rows), _free_name(f"voice {number}", taken)
        gaps = sample.found[:, members].mean(axis=1) - sample.found[:, ~members].mean(axis=1)
        terms = [sample.terms[index] for index in np.argsort(-gaps, kind="stable")[:_SHOWN] if gaps[index] > 0.25]
        speakers = sample.clips.speaker
        whole = (
            np.mean(speakers.isin(speakers[members].dropna())) < 1.25 * members.mean()
            and speakers[members].notna().all()
        )
        counts = len(rows), len(np.unique(sample.uploaders[rows])), int(speakers[members].nunique())
        toml = _toml(name, "speaker" if whole else "clip", [])
        proposals.append(ClusterProposal(name, *counts, sample.features(members), terms, sample.examples(rows), toml))
    return proposals


def _free_name(term: str, taken: set[str]) -> str:
    """An attribute's name that means nothing yet. It is added to `taken`."""
    stem = column_key("".join(sign if sign.isalnum() else " " for sign in term))
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken.add(name := next(name for name in names if name not in {*taken, *WELL_KNOWN, *FIELDS}))
    return name


def _toml(name: str, level: str, rules: list[dict]) -> str:
    attribute = {"level": level, "kind": "class", "classes": ["no", "yes"], "built_in_rules": False}
    return tomlkit.dumps({"attributes": {name: attribute}} | ({"rules": rules} if rules else {}))
