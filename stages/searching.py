"""The evolutionary search of `evolve`: Optuna breeds designs, workers test them, and each result is committed."""

import functools
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import optuna
import pyarrow as pa

from ..corpus import schemas
from ..corpus.errors import VoxmineError
from ..corpus.settings import OWN_MODEL
from ..corpus.store import table_of
from ..learning.contest import mean_figure
from ..learning.splitting import speaker_folds
from .compacting import compact
from .designs import Pantry
from .engine import Engine, Job, run_job
from .feeding import model_for
from .folding import Outcome, Task, run_task
from .genes import Design, Genes, choices, founders
from .progress import Progress
from .studying import Study
from .tallies import model_facts

_POPULATION, _FOLDS = 10, 3
_REPEATS = 300  # designs in a row that have been tried, after which there is nothing new to find
_FAILED = -1.0  # the fitness of a design that cannot be made, as with more words than frames
_TRIALS = pa.schema([("genes", schemas.TEXT), ("fitness", schemas.REAL), ("judged", schemas.FLAG)])


class Search:
    """On the speakers of `study` alone. Its results lie under `key`; those under any other are out of date."""

    def __init__(self, study: Study, pantry: Pantry, key: str) -> None:
        self.study, self.pantry, self.corpus, self.table = study, pantry, pantry.corpus, f"trials/{key}"
        if stale := [shard for shard in self.corpus.log.shards("trials") if table_of(shard) != self.table]:
            self.corpus.log.commit(remove=stale)
        genes, rows = choices(pantry.sets, words=pantry.words), self.corpus.read(self.table, _TRIALS).to_pylist()
        if any((model_facts(self.corpus, each) or {}).get("rules") for each in self.corpus.settings.attributes):
            genes["model"] = (OWN_MODEL,)  # no other learns from weak votes, so the labels that rest on them would go
        self._space: dict[str, Any] = {
            name: optuna.distributions.CategoricalDistribution(each) for name, each in genes.items()
        }
        self._sampler = optuna.samplers.NSGAIISampler(
            population_size=_POPULATION, seed=(study.seed + len(rows)) % 2**32
        )
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._optuna = optuna.create_study(direction="maximize", sampler=self._sampler)
        self.fitness, self.judged, self.new = dict[Design, float](), set[Design](), 0
        for row in rows:
            chosen = json.loads(row["genes"])
            if not all(value in genes[name] for name, value in chosen.items()):
                continue  # a network, on a machine that had PyTorch; or a decoder, before there were weak votes
            if row["judged"]:
                self.judged.add(Design.of(chosen))
            else:
                self._optuna.tell(self._ask(chosen), self.fitness.setdefault(Design.of(chosen), row["fitness"]))
        self._founders = [each for each in founders(genes) if Design.of(each) not in self.fitness]

    def _ask(self, genes: Genes | None) -> optuna.Trial:
        if genes:
            self._optuna.enqueue_trial(dict(genes))
        trial = self._optuna.ask(self._space)
        self._sampler.get_trial_generation(self._optuna, self._optuna.get_trials(deepcopy=False)[trial.number])
        return trial

    def run(self, deadline: float, engine: Engine | None) -> None:
        """Until then, in seconds of the epoch. A trial that is cut short counts for nothing."""
        study, flying, seconds = self.study, dict[int, optuna.Trial](), deadline - time.time()
        clips, folds = study.heard_by(None), speaker_folds(study.groups, study.codes, study.seed, _FOLDS)

        def tasks() -> Iterator[tuple[int, Task]]:
            repeats = 0
            while time.time() < deadline and repeats < _REPEATS:
                trial = self._ask(self._founders.pop(0) if self._founders else None)
                design, repeats = Design.of(trial.params), repeats + 1
                if design in self.fitness:
                    self._optuna.tell(trial, self.fitness[design])
                elif any(design == Design.of(other.params) for other in flying.values()):
                    self._optuna.tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    flying[trial.number], repeats = trial, 0
                    task = study.task(
                        model_for(design.model, study.seed), self.pantry.reader(design, clips), clips, folds
                    )
                    yield trial.number, replace(task, deadline=deadline)

        job, last = Job("evolve", max(seconds, 0), "seconds", seconds, self.corpus), time.time()
        with Progress(job.name, job.amount, job.unit, self.corpus) as progress:
            for number, outcome in run_job(
                engine, job, _try, tasks(), weight=lambda _: 0, alone=True, progress=progress
            ):
                trial, now = flying.pop(number), min(time.time(), deadline)
                progress.advance(now - last)
                last = now
                if outcome is not None:
                    fitness = mean_figure(study.results(outcome.scores)) if isinstance(outcome, Outcome) else _FAILED
                    self._optuna.tell(trial, fitness)
                    self.fitness[Design.of(trial.params)], self.new = fitness, self.new + 1
                    self._write(trial.params, fitness, judged=False)
        compact(self.corpus, [self.table], None)

    @functools.cached_property
    def best(self) -> Design | None:
        """Once the search is over. It counts as judged from then on."""
        if not self.fitness or self._optuna.best_value == _FAILED:
            return None
        if (design := Design.of(self._optuna.best_params)) not in self.judged:
            self.judged.add(design)
            self._write(self._optuna.best_params, self.fitness[design], judged=True)
        return design

    def _write(self, genes: Genes, fitness: float, *, judged: bool) -> None:
        row = {"genes": json.dumps(genes), "fitness": fitness, "judged": judged}
        self.corpus.log.commit(self.corpus.store.write_shard(self.table, _TRIALS, [row]))


def _try(batch: Sequence[tuple[int, Task]]) -> tuple[int, Outcome | str | None]:
    """On a worker: an outcome, or why there can be none, or None if the time is up."""
    ((number, task),) = batch
    try:
        return number, run_task(task) if time.time() < task.deadline else None
    except VoxmineError as error:
        if type(error) is not VoxmineError:
            raise
        return number, str(error)
