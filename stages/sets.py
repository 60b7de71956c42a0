"""A corpus's feature sets, and the tables that hold them under the settings in force."""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..corpus.attributes import Attribute, column_key
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError, listed
from ..corpus.schemas import digest, names_in
from ..corpus.settings import Bagging
from ..features.pretrained import WHISPER

if TYPE_CHECKING:
    from ..features.declare import FeatureSet

BAGS = "bags"
DEFAULT = "egemaps"
VALUES = 1  # raised whenever a descriptor's or a functional's values change, so that old and new never mix


@dataclass(frozen=True)
class SetSpec:
    """All that decides a set's values, in a form that is cheap to send. `declaration` is JSON, for a user's own."""

    name: str
    declaration: str | None
    pitch_range: tuple[float, float] | None
    channel: int | None
    enhance: tuple[str, ...]

    @classmethod
    def of(cls, corpus: Corpus, name: str) -> "SetSpec":
        own, extract = corpus.settings.sets.get(name), corpus.settings.extract
        declaration = None if own is None else json.dumps(own, sort_keys=True)
        return cls(name, declaration, extract.pitch_range, extract.channel, extract.enhance)

    @property
    def key(self) -> str:
        return f"{self.name}-{digest(VALUES, self.declaration, self.pitch_range, self.channel, *self.enhance)}"

    @functools.cache  # noqa: B019
    def resolve(self) -> "FeatureSet":
        from ..features.sets import declared_set, feature_set

        declared = self.name if self.declaration is None else declared_set(self.name, json.loads(self.declaration))
        return feature_set(declared, self.pitch_range)


def measured_sets(corpus: Corpus) -> list[str]:
    """The sets of descriptors and functionals that `extract` computes."""
    named = corpus.settings.extract.sets
    own = [name for name in named if name not in (BAGS, WHISPER)]
    return own or [DEFAULT] * (set(named) != {WHISPER})


def asked_sets(corpus: Corpus) -> list[str]:
    """All that `extract` computes."""
    return measured_sets(corpus) + [name for name in (WHISPER, BAGS) if name in corpus.settings.extract.sets]


def codebook_source(corpus: Corpus) -> SetSpec:
    """The set whose descriptors make the audio words."""
    return SetSpec.of(corpus, corpus.settings.codebook.set or [*measured_sets(corpus), DEFAULT][0])


def codebook_table(corpus: Corpus) -> str:
    settings = [getattr(corpus.settings.codebook, name) for name in Bagging.__struct_fields__]
    return f"codebooks/{digest(codebook_source(corpus).key, settings)}"


def features_table(corpus: Corpus, name: str) -> str:
    if name == BAGS:  # bags belong to the very codebook that made them
        return f"features/{BAGS}-{digest(corpus.log.shards(codebook_table(corpus)))}"
    if name == WHISPER:
        extract = corpus.settings.extract
        return f"features/{WHISPER}-{digest(VALUES, extract.encoder, extract.channel, *extract.enhance)}"
    return f"features/{SetSpec.of(corpus, name).key}"


def extracted_sets(corpus: Corpus) -> list[str]:
    return [
        name for name in dict.fromkeys([*asked_sets(corpus), BAGS]) if corpus.log.shards(features_table(corpus, name))
    ]


def narrowest_set(corpus: Corpus) -> str | None:
    return min(extracted_sets(corpus), key=lambda name: len(feature_names(corpus, name)), default=None)


def require_sets(corpus: Corpus, names: Iterable[str]) -> list[str]:
    """The given sets, each once, all of which must have been extracted."""
    present = extracted_sets(corpus)
    chosen = list(
        dict.fromkeys(
            stem if stem in present else stem.lower()
            for stem in (Path(name).name.removesuffix(".toml") for name in names)
        )
    )
    for name in chosen:
        if name not in present:
            remedy = "codebook CORPUS" if name == BAGS else f"extract CORPUS --set {name}"
            raise VoxmineError(
                f"Set {name!r} has not been extracted ({listed(present) or 'none has'}). Run `voxmine {remedy}`."
            )
    return chosen


def learning_sets(corpus: Corpus, names: Iterable[str], attributes: Iterable[Attribute] = ()) -> list[str]:
    """The given sets, or else all. Words that were learnt from an attribute's labels would flatter any test of it."""
    chosen, taught = require_sets(corpus, names), column_key(corpus.settings.codebook.per_class.partition(":")[0])
    barred = {BAGS} if any(attribute.key == taught for attribute in attributes) else set()
    if barred.intersection(chosen):
        raise VoxmineError(
            f"The words of the bags were learnt from the labels of {taught}, so no model of it could be tested on "
            "them. Choose another set, or run `voxmine codebook CORPUS --per-class ''`."
        )
    return chosen or [name for name in extracted_sets(corpus) if name not in barred] or require_sets(corpus, [DEFAULT])


def feature_names(corpus: Corpus, name: str) -> list[str]:
    return names_of(corpus, features_table(corpus, name))


def names_of(corpus: Corpus, table: str) -> list[str]:
    with corpus.store.parquet(corpus.log.shards(table)[0]) as file:
        return names_in(file.schema_arrow)
