"""Which clips and labels an export takes."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute, Vocabulary, column_key, tags_in
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError, listed, unknown
from ..harvest.licences import allows, normalised
from ..learning.consensus import EXPORTED_ORIGINS, Labels

log = logging.getLogger(__name__)

_POLICIES = ("open", "noncommercial", "any")
_UNSCREENED = "SELECT count(*) FROM clips ANTI JOIN screened USING (clip_id)"
_UNALTERED = "clip_id IN (SELECT clip_id FROM screened WHERE altered <= ?)"


@dataclass(frozen=True)
class Sieve:
    """A clip whose measure is undefined fails a bound on it. `attributes` are `NAME` or `NAME=CLASS,CLASS`.

    A label that fails is emptied. If any filter is on labels, a clip that is left with none goes too.
    """

    attributes: Sequence[str] = ()
    min_confidence: float | None = None
    origins: Sequence[str] = ()
    licences: Sequence[str] = ()
    min_snr: float | None = None
    max_clipping: float | None = None
    min_bandwidth: float | None = None
    max_altered: float | None = None
    one_speaker: bool = False

    def __post_init__(self) -> None:
        for name in ("attributes", "origins", "licences"):
            given = [getattr(self, name)] if isinstance(getattr(self, name), str) else getattr(self, name)
            words = given if name == "attributes" else (word.strip() for text in given for word in text.split(","))
            object.__setattr__(self, name, tuple(word.lower() if name == "origins" else word for word in words))
        for name in ("max_clipping", "min_confidence", "max_altered"):
            option, share = "--" + name.replace("_", "-"), getattr(self, name)
            if not 0 <= (share or 0) <= 1:
                raise VoxmineError(f"{option} is {share:g}. Give a share from 0 to 1, such as 0.9 for 90 %.")
        for origin in set(self.origins).difference(EXPORTED_ORIGINS):
            raise unknown("origin", origin, dict.fromkeys(EXPORTED_ORIGINS[1:]))

    @property
    def on_labels(self) -> bool:
        return bool(self.attributes or self.origins or self.min_confidence is not None)

    def _bounds(self) -> list[tuple[str, str, float]]:
        """Each in words and in SQL, with its bound."""
        every = [
            ("an `snr` of at least {:g} dB", "snr >= ?", self.min_snr),
            ("`clipping` of at most {:g}", "clipping <= ?", self.max_clipping),
            ("a `bandwidth` of at least {:g} Hz", "bandwidth >= ?", self.min_bandwidth),
            ("a score `altered` of at most {:g}", _UNALTERED, self.max_altered),
            ("one speaker", "several <> ?", self.one_speaker or None),
        ]
        return [(words.format(bound), sql, bound) for words, sql, bound in every if bound is not None]

    def __str__(self) -> str:
        label = "a label" + f" ({', '.join(self.attributes)})" * bool(self.attributes)
        label += f" of origin {' or '.join(self.origins)}" * bool(self.origins)
        label += "" if self.min_confidence is None else f" with a confidence of at least {self.min_confidence:g}"
        licence = [f"the licence {' or '.join(self.licences)}"] * bool(self.licences)
        return " and ".join([label] * self.on_labels + licence + [words for words, _, _ in self._bounds()])

    def clips(self, catalogue: Catalogue) -> np.ndarray:
        """For each clip, whether it passes what is not about labels. One that people found no speech in never does."""
        if self.max_altered is not None and (lacking := catalogue.rows(_UNSCREENED)[0][0]):
            if lacking == catalogue.count:
                raise VoxmineError("No clip has a score for --max-altered. Run `voxmine screen CORPUS` first.")
            log.warning(
                "%s clips are left out, since they are not screened. Run `voxmine screen CORPUS`.", f"{lacking:,}"
            )
        tests = [(sql, bound) for _, sql, bound in self._bounds()]
        if self.licences:
            present = [name for (name,) in catalogue.rows("SELECT DISTINCT coalesce(licence, '') FROM clips")]
            tests.append(("list_contains(?::TEXT[], coalesce(licence, ''))", self._licensed(present)))  # type: ignore[arg-type]
        test = " AND ".join(["NOT speechless", *(sql for sql, _ in tests)])
        passing = catalogue.query(f"SELECT ({test}) IS TRUE FROM clips ORDER BY number", *(value for _, value in tests))
        return np.array(passing[0].to_numpy())

    def _licensed(self, present: Sequence[str]) -> list[str]:
        policies = [word.lower() for word in self.licences if word.lower() in _POLICIES]
        named = [normalised(word) for word in self.licences if word.lower() not in _POLICIES]
        for name in set(named).difference(present):
            raise unknown("licence", str(name), [*_POLICIES, *filter(None, present)])
        return [name for name in present if name in named or any(allows(policy, name) for policy in policies)]

    def chosen(self, in_use: Iterable[Attribute]) -> dict[Attribute, str]:
        """The attributes to export, each with the classes that it is limited to, if any."""
        known, chosen = {attribute.key: attribute for attribute in in_use}, dict[Attribute, str]()
        for name, _, classes in (text.partition("=") for text in self.attributes):
            if not (attribute := known.get(column_key(name.partition(":")[0]))):
                raise unknown("attribute", name, [attribute.name for attribute in known.values()] or ["none is in use"])
            chosen[attribute] = ",".join(filter(None, [chosen.get(attribute), classes]))
        return chosen or dict.fromkeys(known.values(), "")

    def labels(self, labels: Labels) -> np.ndarray:
        """For each clip, whether its label is sure enough and of a wanted origin."""
        wanted = np.isin(EXPORTED_ORIGINS, self.origins or EXPORTED_ORIGINS)[labels.origins]
        return np.asarray(wanted & (labels.confidence >= (self.min_confidence or 0)))


def among(labels: Labels, classes: str, vocabulary: Vocabulary) -> np.ndarray:
    """For each clip, whether its label is one of `classes`, or for tags holds one."""
    name = vocabulary.attribute.name
    if vocabulary.attribute.kind == "number":
        raise VoxmineError(f"{name} is a number, and has no classes such as {listed([classes])}. Give only its name.")
    wanted = {vocabulary.value(word, f"--attribute {name}") for word in classes.split(",")}
    codes, values = pd.factorize(labels.values)
    split = tags_in if vocabulary.attribute.kind == "tags" else lambda value: [value]
    return np.array([*(not wanted.isdisjoint(split(value)) for value in values), False])[codes]
