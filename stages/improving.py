"""What `evolve` and `tune` both stand on: the trusted labels of all that `grow` labels, with its features."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError, listed
from .evaluating import MOST_TAGS
from .evidence import Evidence, attributes_in_use, declare_all
from .pooling import Layout
from .sets import learning_sets
from .studying import Study, Subject

log = logging.getLogger(__name__)

LEAST_LABELS = 40  # a speaker's counts once


@dataclass(frozen=True)
class Grounds:
    """The `sought` subjects are those to do better on: the ones named, or else all that have enough labels."""

    study: Study
    sought: list[Subject]

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        attributes: Iterable[str | Attribute],
        seed: int,
        *,
        changing: bool,
        least_speakers: int,
    ) -> "Grounds":
        corpus, settings = catalogue.corpus, catalogue.corpus.settings.grow
        if changing and settings.hold:
            raise VoxmineError(
                f"The models of {corpus} are on hold. Run `voxmine grow CORPUS --no-hold`, or give --dry-run."
            )
        named, in_use = declare_all(attributes_in_use(catalogue), attributes)
        grown = {each.key: each for each in (*(declare_all(in_use, settings.attributes)[0] or in_use), *named)}.values()
        layout = Layout(catalogue, learning_sets(corpus, settings.sets, grown))
        evidences = [Evidence(catalogue, attribute) for attribute in grown if attribute.guess or attribute in named]
        evidences = [each for each in evidences if pd.Series(each.labels().values[layout.order]).nunique() > 1]
        study, sought, lacking = Study(catalogue, layout, evidences, seed, MOST_TAGS) if evidences else None, [], []
        for subject in (each for each in (study.subjects if study else ()) if not named or each.attribute in named):
            assert study
            known = pd.notna(subject.values)
            labels, speakers = (len(np.unique(each[known])) for each in (study.context(subject).owners, study.groups))
            if labels >= LEAST_LABELS and speakers >= least_speakers:
                sought.append(subject)
            else:
                lacking.append(f"{subject.attribute.name} has {labels} labels, from {speakers} speakers")
        if not study or not sought or len(sought) < len(named):
            raise VoxmineError(
                f"Comparing models needs {LEAST_LABELS} trusted labels of two values from {least_speakers} speakers; "
                f"{listed(lacking) or 'there are none'}. Import labels, or grow some with answers."
            )
        if lacking:
            log.info("Too few labels to go by: %s", listed(lacking))
        return cls(study, sought)

    @property
    def targets(self) -> list[int]:
        return [target for subject in self.sought for target in subject.targets]
