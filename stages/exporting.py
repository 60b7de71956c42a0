"""`export`: the driver decides the rows, and workers add audio and features and write the files."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import croissant
from ..corpus.activity import AUDIO
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import writing
from ..corpus.errors import VoxmineError, counted, unknown
from ..corpus.export import CARD, drafting
from ..corpus.formats import FORMATS, Plan, parquet_schema
from ..corpus.places import Places
from ..corpus.splits import SPLITS, assign_splits
from ..corpus.store import Location, Store
from ..learning.consensus import NONE, Labels
from .card import Contents, Labelled, write_card
from .certificates import certificate_of
from .engine import Engine, Job, run_job
from .evidence import Evidence, attributes_in_use
from .pieces import divide, pieces_of, write_piece
from .problems import Problem, name_problems
from .reusing import Earlier, mark_files
from .rows import Shape, make_rows, store_labels
from .sets import BAGS, asked_sets, feature_names, features_table, require_sets
from .sieve import Sieve, among
from .tallies import model_facts, tally

_COST_A_SECOND, _COST_A_CELL = 1.5e-3, 3e-8


@dataclass(frozen=True)
class Exported:
    """`splits` counts rows, each of which is a `unit`."""

    folder: str
    splits: dict[str, int]
    problems: list[Problem]
    unit: str = "clip"

    def __str__(self) -> str:
        splits = ", ".join(f"{rows:,} {name}" for name, rows in self.splits.items())
        return f"{counted(sum(self.splits.values()), self.unit)} ({splits}) in {self.folder}"


def export(
    corpus: Location,
    out: Location,
    *,
    format: str = "parquet",
    sets: Iterable[str] = (),
    audio: bool = True,
    certified: bool = False,
    human_test: bool = False,
    per: str = "clip",
    metadata: Iterable[str] = (),
    anonymous: bool = False,
    engine: Engine | None = None,
    **filters: Any,
) -> Exported:
    """Write the data set and its card to `out`, a new folder or an earlier export. Features come only if in `sets`.

    `filters` are the fields of `sieve.Sieve`. With `human_test`, the test split keeps only labels that people gave.
    """
    sieve, shape = Sieve(**filters), Shape(per, [metadata] if isinstance(metadata, str) else [*metadata], anonymous)
    format, audio = format.lower(), audio and per == "clip" and not anonymous and format.lower() != "arff"
    _check_format(format, audio, per)
    target = Store.at(out)
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        if not catalogue.count:
            raise VoxmineError(
                f"{opened} has no clips. Run `voxmine extract`; `voxmine status --problems` says what failed."
            )
        chosen = require_sets(opened, sets) or require_sets(opened, asked_sets(opened) * (format == "arff"))
        if anonymous and BAGS in chosen and opened.settings.codebook.text:
            raise VoxmineError(
                "These bags count the words that are said, and an anonymous export has no text. Leave them out."
            )
        with drafting(target) as draft:
            split = assign_splits(catalogue)
            tested = (split == SPLITS.index("test")) & human_test
            kept, labelled = _sift(catalogue, sieve, certified, tested)
            make_rows(catalogue, shape, split, kept, [each.attribute for each in labelled])
            schema = catalogue.query("SELECT * EXCLUDE (row_no) FROM exported LIMIT 0").schema
            names = _column_names({name: feature_names(opened, name) for name in chosen}, schema.names)
            features, place = list(itertools.chain(*names.values())), schema.names.index("licence") + 1
            schema = pa.schema([*[*schema][:place], *((name, pa.float32()) for name in features), *[*schema][place:]])
            classes = {each.attribute: each.classes for each in labelled}
            plan = Plan(target, f"{draft}/data", schema, classes, features, audio)
            pieces = divide(catalogue, plan, anonymous=anonymous)

            widths = {name: len(columns) for name, columns in names.items()}
            contents = Contents(
                *_counts(catalogue),
                widths,
                labelled,
                format,
                shape,
                audio,
                certified,
                human_test,
                str(sieve),
                "altered" in schema.names,
            )
            target.replace(f"{draft}/{CARD}", write_card(contents).encode())
            if format == "parquet":
                description = croissant.describe(parquet_schema(plan), plan.classes, contents.licences)
                target.replace(f"{draft}/{croissant.NAME}", description)

            seconds = sum(seconds for _, seconds, _ in contents.splits.values())
            reusable, tables = audio and format == "parquet", [features_table(opened, name) for name in chosen]
            earlier = Earlier.of(
                opened, target, reusable and [tables, str(parquet_schema(plan)), [*plan.classes.items()]]
            )
            encoded = Places.among(catalogue, target, earlier.encoded)
            fresh = seconds * audio * (1 - 0.99 * encoded.present[kept].mean())
            cost = kept.sum() * len(schema) * _COST_A_CELL + fresh * _COST_A_SECOND
            needs = [f"{target}/{draft}/{CARD}", *(catalogue.some_files("entries") if audio else ())]
            job, channel = (
                Job("export", max(seconds, 1e-9), AUDIO, cost, opened, needs),
                opened.settings.extract.channel,
            )
            work = functools.partial(write_piece, opened.store, format, plan, list(names.values()), channel, earlier)
            items = pieces_of(catalogue, pieces, [Places.of(catalogue, table) for table in tables], audio, encoded)
            written = list(run_job(engine, job, work, items, weight=lambda piece: piece.seconds, alone=True))
            problems = sorted(problem for piece in written for problem in piece.problems)
            FORMATS[format].join(plan, pieces)
        if reusable:
            mark_files(opened, target, {f"data/{piece.name}.parquet": piece.key for piece in written})
    name_problems(problems, "they have no audio")
    return Exported(str(target), {name: counts[0] for name, counts in contents.splits.items()}, problems, per)


def _check_format(format: str, audio: bool, per: str) -> None:
    if format not in FORMATS:
        raise unknown("export format", format, FORMATS)
    if (format == "lhotse" and not audio) or (format == "audformat" and per != "clip"):
        needs = "clips with their audio" if format == "lhotse" else "a row for each clip"
        raise VoxmineError(
            f"The format {format} holds {needs}. Leave out the option against that, or use parquet or csv."
        )


def _sift(catalogue: Catalogue, sieve: Sieve, certified: bool, tested: np.ndarray) -> tuple[np.ndarray, list[Labelled]]:
    """Store each attribute's labels, and return which clips are kept. Those that are `tested` need a trusted label."""
    kept, labelled = sieve.clips(catalogue), np.zeros(catalogue.count, bool)
    found = list[tuple[Labelled, Labels]]()
    for attribute, classes in sieve.chosen(attributes_in_use(catalogue)).items():
        evidence = Evidence(catalogue, attribute)
        grown, (certificate, covered) = evidence.grown(), certificate_of(evidence)
        evidence.warn_of_ties(labels := grown.labels)
        passing = sieve.labels(labels) & ~(labels.weak & (tested | (certified & ~covered)))
        labels = replace(labels, origins=np.where(passing, labels.origins, NONE))
        store_labels(catalogue, attribute, labels, grown.low, grown.high)
        labelled |= passing
        kept &= passing & among(labels, classes, evidence.vocabulary) if classes else True
        tolerance = (model_facts(catalogue.corpus, attribute) or {}).get("tolerance")
        about = attribute, evidence.vocabulary.classes, tally(evidence, labels), tolerance, certificate, evidence.crowd
        found.append((Labelled(*about), labels))
    if not (kept := kept & (labelled | ~(tested | sieve.on_labels))).any():
        raise VoxmineError(f"None of the {catalogue.count:,} clips has {str(sieve) or 'speech'}. Ask for less.")
    return kept, [replace(each, tally=each.tally.of(labels.take(kept))) for each, labels in found]


def _column_names(sets: dict[str, list[str]], others: Sequence[str]) -> dict[str, list[str]]:
    """A set whose names are taken already, as GeMAPS's are by eGeMAPS, gets its own name in front of them."""
    taken, names = set(others), {}
    for name, columns in sets.items():
        names[name] = [f"{name}.{column}" for column in columns] if taken.intersection(columns) else columns
        taken.update(names[name])
    return names


def _counts(catalogue: Catalogue) -> tuple[dict[str, tuple[int, float, int]], int, int, int, dict[str | None, int]]:
    """The first fields of `Contents`."""
    clips = "FROM clips JOIN members USING (number) JOIN chosen USING (number)"
    sizes = f"SELECT split, count(DISTINCT row_no), sum(samples) / {RATE}, count(DISTINCT speaker) {clips} GROUP BY 1"
    splits = {row[0]: row[1:] for row in sorted(catalogue.rows(sizes), key=lambda row: SPLITS.index(row[0]))}
    unnamed, outlets, guessed = catalogue.rows(
        f"SELECT count(*), count(outlet), count(voice) {clips} WHERE speaker IS NULL OR local"
    )[0]
    licences = dict(catalogue.rows(f"SELECT licence, count(*) {clips} GROUP BY 1 ORDER BY 2 DESC, 1"))
    return splits, unnamed, outlets, guessed, licences
