"""`evolve`: search for better features and a better model, and adopt them only if they win on other speakers."""

import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import msgspec
import numpy as np

from ..corpus import schemas
from ..corpus.activity import seconds_in
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError
from ..corpus.extras import require_extra
from ..corpus.printing import aligned
from ..corpus.settings import changed
from ..corpus.store import Location
from ..features.codebooks import SIZE
from ..learning.contest import Tested, lead, mean_figure
from ..learning.model import INFORMED
from ..learning.splitting import speaker_folds
from .designs import Pantry
from .engine import Engine
from .feeding import Candidate, Feed, Reader, model_for
from .folding import NEVER
from .genes import EVOLVED, Design
from .improving import Grounds
from .renewing import renew
from .sets import BAGS, codebook_source, learning_sets, measured_sets
from .studying import Study, run_tasks
from .versions import keep_version

_SEARCHING = 0.85  # the share of the time at which the search ends; the rest is for the contest and its result
_RISK = 0.15  # that a challenger which is only as good is promoted, shared among all that the same speakers judge
_CLEARLY = 2  # standard errors by which an attribute that is not sought may not lose
_LEAST_SPEAKERS = 6


@dataclass(frozen=True)
class Evolution:
    """`figures` are by attribute the champion's and the challenger's UAR or CCC, on the speakers that were kept back.

    The `lead` is in the mean of those that were sought, with its standard `error`. `verdict` is `promoted`, or why not.
    """

    champion: str
    challenger: str
    trials: int
    new_trials: int
    searched_speakers: int
    unseen_speakers: int
    figures: dict[str, dict[str, float]]
    lead: float
    error: float
    verdict: str
    promoted: bool

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        head = f"UAR or CCC on {self.unseen_speakers:,} other speakers, %", "champion", "challenger"
        rows = [(name, *(f"{100 * value:.1f}" for value in pair.values())) for name, pair in self.figures.items()]
        return (
            f"{self.trials:,} designs tried on {self.searched_speakers:,} speakers, {self.new_trials:,} of them now\n"
            f"champion:   {self.champion}\nchallenger: {self.challenger}\n\n"
            f"{aligned([head, *rows])}\n\n"
            f"The challenger leads by {100 * self.lead:.1f} ± {100 * self.error:.1f} points. {self.verdict}"
        )


def evolve(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    time_budget: str = "10m",
    dry_run: bool = False,
    seed: int = 0,
    engine: Engine | None = None,
) -> Evolution:
    """Search for so long, going on from earlier searches on the same labels. The champion is what `grow` uses now.

    A third of the speakers are kept back to judge the best design. If it wins, it is recorded, measured for all clips
    and grown, unless this is a `dry_run`.
    """
    deadline = time.time() + _SEARCHING * seconds_in(time_budget, "--time")
    require_extra("evolve", "The search and its records", "optuna")
    from .searching import Search

    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        grounds = Grounds.of(catalogue, attributes, seed, changing=not dry_run, least_speakers=_LEAST_SPEAKERS)
        study, settings = grounds.study, opened.settings.grow
        unseen = speaker_folds(study.groups, study.codes[:, grounds.targets], seed, 3) == 1
        champion = Candidate.of(settings.model, study.layout.sets, seed, False)
        usable = learning_sets(opened, (), [subject.attribute for subject in study.subjects])
        pantry = Pantry(catalogue, usable, clips := study.heard_by(None), engine)
        feed = Feed(catalogue, champion)
        standing = _judged(study, unseen, champion, feed.reader(clips), engine, feed.needs)
        searched = study.part(~unseen, grounds.sought)
        key = schemas.digest(catalogue.ids.take(searched.clips).to_pylist(), searched.codes.tolist(), seed, pantry.key)
        (search := Search(searched, pantry, key)).run(deadline, engine)
        if not (design := search.best):
            raise VoxmineError(
                f"No design could be tried in {time_budget}. Give more --time; the clips are measured now."
            )
        candidate = Candidate(design.model, model_for(design.model, seed), design.sets, False)
        results = _judged(study, unseen, candidate, pantry.reader(design, clips), engine)
        gain, error, against = _verdict(grounds, design, results, standing, len(search.judged))
        if promoted := not against and not dry_run:
            keep_version(catalogue)
            _promote(opened, design)
    if promoted:
        renew(corpus, engine)
    figures = {
        name: {"champion": mean_figure(standing[name]), "challenger": mean_figure(results[name])} for name in standing
    }
    undoing = "; `voxmine models rollback` undoes that" * bool(opened.log.shards("versions"))
    verdict = f"It is promoted{undoing}." if promoted else "It wins, and would be promoted."
    seen, others = (len(np.unique(study.groups[side])) for side in (~unseen, unseen))
    title = f"{champion.model} on {' + '.join(champion.sets) or 'audio'}"
    return Evolution(
        title, str(design), len(search.fitness), search.new, seen, others, figures, gain, error,
        f"The champion stays: {against}." if against else verdict, promoted,
    )  # fmt: skip


def _judged(
    study: Study,
    unseen: np.ndarray,
    candidate: Candidate,
    read: Reader,
    engine: Engine | None,
    needs: Sequence[str] = (),
) -> dict[str, list[Tested]]:
    """By attribute. The `unseen` speakers are held out some at a time, and all others are learnt from."""
    folds, clips = np.full(len(unseen), NEVER), study.heard_by(None)
    folds[unseen] = speaker_folds(study.groups[unseen], study.codes[unseen], study.seed)
    task, corpus = study.task(candidate.decoder, read, clips, folds), study.catalogue.corpus
    tasks = [replace(task, turns=[fold]) for fold in task.turns]
    (outcome,) = run_tasks(engine, "contest", corpus, [tasks], [candidate.cost(len(clips))], needs)
    scores = [each[unseen] for each in outcome.scores]
    found = {each.attribute.name: study.part(unseen, [each]).results(scores) for each in study.subjects}
    return {name: targets for name, targets in found.items() if targets}


def _verdict(
    grounds: Grounds, design: Design, results: dict[str, list[Tested]], standing: dict[str, list[Tested]], looks: int
) -> tuple[float, float, str | None]:
    """The lead, its standard error, and what speaks against the challenger."""
    sought = [each.attribute.name for each in grounds.sought if each.attribute.name in standing]
    new, old = ([target for name in sought for target in each[name]] for each in (results, standing))
    if not old:
        raise VoxmineError("The speakers that are kept back have no labels to judge by. Label more speakers.")
    (gain, error), corpus = lead(new, old), grounds.study.catalogue.corpus
    if _is_in_force(corpus, design, grounds.study.layout.sets):
        return gain, error, "it is the best design found"
    if np.mean([target.skill for target in new]) <= INFORMED:
        return gain, error, "the challenger does no better than guessing"
    if gain <= error * statistics.NormalDist().inv_cdf(1 - _RISK / looks):
        return gain, error, "the challenger is not clearly better"
    for name in standing.keys() - sought:
        loss, spread = lead(standing[name], results[name])
        if loss > _CLEARLY * spread and np.mean([target.skill for target in standing[name]]) > INFORMED:
            return gain, error, f"the challenger is clearly worse on {name}, and one design serves all attributes"
    return gain, error, None


def _is_in_force(corpus: Corpus, design: Design, sets: Sequence[str]) -> bool:
    same = (design.model, {*design.every_set}) == (corpus.settings.grow.model, {*sets})
    return same and design.words in (0, corpus.settings.codebook.size or SIZE)


def _promote(corpus: Corpus, design: Design) -> None:
    """An earlier winner's own set is no longer extracted."""
    settings, source = corpus.settings, codebook_source(corpus).name
    kept = [n for n in (*measured_sets(corpus), *settings.extract.sets) if not n.startswith(EVOLVED) or n == source]
    sets = dict.fromkeys([*kept, *(name for name in design.every_set if name != BAGS)])
    corpus.record(
        extract=changed(settings.extract, sets=list(sets)),
        codebook=changed(settings.codebook, size=design.words or None),
        grow=msgspec.structs.replace(settings.grow, model=design.model, sets=tuple(design.every_set), smooth=None),
        sets={name: each for name, each in settings.sets.items() if name in sets or not name.startswith(EVOLVED)}
        | design.part,
    )
