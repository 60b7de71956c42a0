"""Training a network: batches of random crops, masked losses, early stopping, and checkpoints to resume from."""

import contextlib
import copy
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from ..corpus.devices import best_device, one_thread
from ..corpus.schemas import digest
from .decoder import Training
from .layers import STACK, stacked

_EVERY, _PATIENCE = (20, 100), 7  # steps between looks at the held-out clips; and looks that may find nothing better
_HELD_OUT, _MOST_HELD = 6, 256  # one group in so many; clips
_SAVE_EVERY = 10  # seconds
_HIDDEN = 0.3  # the share of the steps that pre-training has to rebuild


@dataclass(frozen=True)
class Regime:
    """`steps` at most, after `pretrain` without labels, each on a `batch` of crops of this `length`.

    Each crop's columns are shifted by `shift` deviations at random, so that no voice's own level is learnt.
    """

    steps: int
    pretrain: int
    batch: int
    length: int
    rate: float
    shift: float
    seed: int


Prepare = Callable[[np.ndarray], np.ndarray]  # a clip as the network takes it [time, column]


@contextlib.contextmanager
def seeded(*seed: int) -> Iterator[np.random.Generator]:
    """PyTorch's generators are the process's own, so they are put back afterwards."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(rng.integers(2**62))
        yield rng


def train(network: nn.Module, training: Training, prepare: Prepare, regime: Regime) -> nn.Module:
    """The running average of the weights, where it did best on some groups that are held out."""
    device, labelled = best_device(), np.flatnonzero(~np.isnan(training.codes).all(axis=1))
    held = _held_out(training, labelled, regime.seed)
    taught, weights = np.setdiff1d(labelled, held), _weights(training)
    held = np.random.default_rng(regime.seed).permutation(held)[:_MOST_HELD]
    every = min(int(np.clip(2 * len(taught) // regime.batch, *_EVERY)), max(regime.steps // 10, 1))
    length = min(regime.length, max(len(prepare(training.X[row])) for row in taught[:: len(taught) // 50 + 1]))
    run = _Run(network.to(device), regime, training, memory=2 * every)

    def crops(rows: np.ndarray, rng: np.random.Generator, shift: float) -> torch.Tensor:
        batch = np.stack([_crop(prepare(training.X[row]), length, rng) for row in rows])
        batch += rng.normal(0, shift, (len(batch), 1, batch.shape[2])) if shift else 0
        return torch.from_numpy(batch).to(device)

    def loss(outputs: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        codes, weight = (torch.from_numpy(each[rows]).to(device, torch.float32) for each in (training.codes, weights))
        return _masked_loss(outputs, codes, weight, training.widths)

    with one_thread():
        while run.step < regime.pretrain + regime.steps and run.waited < _PATIENCE:
            with seeded(regime.seed, run.step) as rng:
                if run.step < regime.pretrain:
                    run.descend(_rebuilding_loss(network, crops(rng.choice(len(training.X), regime.batch), rng, 0)))
                else:
                    rows = rng.choice(taught, regime.batch)
                    run.descend(loss(network(crops(rows, rng, regime.shift)).mean(dim=1), rows))
            if run.step > regime.pretrain and (regime.pretrain + regime.steps - run.step) % every == 0:
                with torch.no_grad():
                    outputs = [outputs_of(run.average, prepare(training.X[r]), 2 * regime.length).mean(0) for r in held]
                run.note(float(loss(torch.stack(outputs), held)) if outputs else -run.step)
            run.save(finished=False)
    run.save(finished=True)
    return run.best.cpu()


def outputs_of(network: nn.Module, clip: np.ndarray, most: int) -> torch.Tensor:
    """[step, output] for the middle `most` rows of a clip."""
    first = max(len(clip) - most, 0) // 2
    return network(torch.from_numpy(clip[None, first : first + most]).to(next(network.parameters()).device))[0]


def _crop(clip: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """A short clip is repeated."""
    first = rng.integers(len(clip) - length + 1 if len(clip) >= length else len(clip))
    return clip.take(np.arange(first, first + length), axis=0, mode="wrap")


def _held_out(training: Training, labelled: np.ndarray, seed: int) -> np.ndarray:
    """The clips of some groups, chosen so that every class is still taught. With few groups there are none."""
    groups, held = training.groups[labelled], np.zeros(len(labelled), bool)
    names = np.random.default_rng(seed).permutation(np.unique(groups))
    columns = [c if width else 0 * c for c, width in zip(training.codes[labelled].T, training.widths, strict=True)]
    kinds, wanted = [len(np.unique(column[~np.isnan(column)])) for column in columns], round(len(names) / _HELD_OUT)
    for name in names:
        rest = ~held & (groups != name)
        if wanted and kinds == [len(np.unique(column[rest & ~np.isnan(column)])) for column in columns]:
            held, wanted = ~rest, wanted - 1
    return labelled[held]


def _weights(training: Training) -> np.ndarray:
    """[clip, target]: each target weighs the same, and so does each of its classes. A missing label weighs nothing."""
    weights, clips = np.zeros(training.codes.shape), np.count_nonzero(~np.isnan(training.codes).all(axis=1))
    for target, width in enumerate(training.widths):
        known = ~np.isnan(training.codes[:, target])
        _, kind, counts = np.unique(
            training.codes[known, target] * bool(width), return_inverse=True, return_counts=True
        )
        weights[known, target] = clips / len(counts) / counts[kind] if len(counts) else 0
    return weights


def _masked_loss(
    outputs: torch.Tensor, codes: torch.Tensor, weights: torch.Tensor, widths: Sequence[int]
) -> torch.Tensor:
    losses = [
        functional.cross_entropy(head, code.long(), reduction="none", label_smoothing=0.1)
        if width
        else (head[:, 0] - code) ** 2
        for head, code, width in zip(
            outputs.split([w or 1 for w in widths], dim=1), codes.nan_to_num().T, widths, strict=True
        )
    ]
    return (torch.stack(losses, dim=1) * weights).mean()


def _rebuilding_loss(network: nn.Module, frames: torch.Tensor) -> torch.Tensor:
    """Stretches of three steps are blanked, and have to be told from those around them."""
    hidden = (torch.rand(len(frames), frames.shape[1] // (3 * STACK) + 1) < _HIDDEN).to(frames.device)
    hidden = hidden.repeat_interleave(3 * STACK, dim=1)[:, : frames.shape[1], None]
    errors = (network.rebuild(network.states(frames * ~hidden)) - stacked(frames)) ** 2
    return (errors * (0.1 + hidden[:, ::STACK])).mean()


class _Run:
    """All that changes as a network learns. Its checkpoint's name hashes what it learns from, and how."""

    def __init__(self, network: nn.Module, regime: Regime, training: Training, memory: int) -> None:
        self.memory = memory  # steps that the average remembers
        self.network, self.regime, self.checkpoints = network.train(), regime, training.checkpoints
        self.average, self.best = (copy.deepcopy(network).eval().requires_grad_(False) for _ in range(2))
        self.optimiser = torch.optim.AdamW(network.parameters(), regime.rate, weight_decay=0.05, fused=True)
        self.step, self.waited, self.least, self.saved = 0, 0, np.inf, time.monotonic()
        if self.checkpoints:
            hashed = hashlib.sha256(digest(repr(network), repr(regime), training.widths).encode())
            for array in itertools.chain((training.codes, training.groups), training.X):
                hashed.update(np.asarray(array).tobytes())
            self.name = f"{hashed.hexdigest()[:32]}.safetensors"
            if self.checkpoints.exists(self.name):
                self._restore(safetensors.torch.load(self.checkpoints.read(self.name)))

    def descend(self, loss: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        self.optimiser.step()
        self.step += 1
        share = 1 / np.clip((self.step - self.regime.pretrain) / 2, 1, self.memory)
        for mean, weights in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(weights.detach(), share)

    def note(self, loss: float) -> None:
        self.waited += 1
        if loss < self.least:
            self.least, self.waited = loss, 0
            self.best.load_state_dict(self.average.state_dict())

    def save(self, *, finished: bool) -> None:
        if self.checkpoints and (finished or time.monotonic() - self.saved > _SAVE_EVERY):
            tensors = {"progress": torch.tensor([self.step, self.waited, self.least], dtype=torch.float64)}
            states = {**self._modules(), **self.optimiser.state_dict()["state"]}
            for part, state in states.items():
                tensors |= {f"{part}/{name}": value.cpu().clone() for name, value in state.items()}
            self.checkpoints.replace(self.name, safetensors.torch.save(tensors))
            self.saved = time.monotonic()

    def _modules(self) -> dict[str, dict[str, torch.Tensor]]:
        return {name: getattr(self, name).state_dict() for name in ("network", "average", "best")}

    def _restore(self, tensors: dict[str, torch.Tensor]) -> None:
        step, waited, self.least = tensors.pop("progress").tolist()
        self.step, self.waited, states = int(step), int(waited), dict[str, dict[str, torch.Tensor]]()
        for key, value in tensors.items():
            states.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = value
        for name in self._modules():
            getattr(self, name).load_state_dict(states.pop(name))
        moments = {int(number): state for number, state in states.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
