"""Running a pretrained network: on a GPU where there is one, and otherwise with its products in integers."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import torch
import transformers

from ..corpus.audio import RATE, Samples
from ..corpus.devices import one_thread
from ..corpus.errors import VoxmineError, listed
from .integers import Product, rounded
from .pretrained import configuration

Result = TypeVar("Result")

_LONGEST, _SHORTEST = 30 * RATE, 400  # samples that a network takes at once
_NARROW = 128  # inputs; a layer with fewer is left as it is, since it costs little and would lose most


def load_network(folder: Path, kind: Any) -> tuple[Any, Any]:
    """The network in float32, as transformers' class `kind`; and what prepares its input."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safe: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.for_model(**configuration(folder, folder))
        network, report = kind.from_pretrained(
            folder, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **safe
        )
        prepare = transformers.AutoFeatureExtractor.from_pretrained(folder, **safe)
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise VoxmineError(
            f"The model in {folder} cannot be loaded: {str(error).splitlines()[0]} Fetch it again."
        ) from None
    if lacking := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
        raise VoxmineError(f"The model in {folder} lacks the weights {listed(lacking, 3)}. Fetch it again.")
    if prepare.sampling_rate != RATE:
        raise VoxmineError(f"The model in {folder} listens at {prepare.sampling_rate} Hz. Choose one for {RATE} Hz.")
    return network.eval().requires_grad_(False), prepare


def placed(network: Any, device: torch.device) -> Any:
    """A GPU gets the rounded weights too, so that values from either kind of machine can be mixed."""
    for layer in network.modules():
        plain = isinstance(layer, torch.nn.Conv1d) and layer.groups == 1 and layer.dilation == (1,)
        if not (plain or isinstance(layer, torch.nn.Linear)) or layer.weight[0].numel() < _NARROW:
            continue
        weights = layer.weight.transpose(1, -1)
        if device.type == "cpu":
            product = Product(weights.flatten(1).numpy(), None if layer.bias is None else layer.bias.numpy())
            window = (layer.kernel_size[0], layer.stride[0], layer.padding[0]) if plain else ()
            layer.forward = functools.partial(_convolve if plain else _multiply, product, *window)
        else:
            whole, steps = rounded(weights.flatten(1).numpy())
            weights = torch.from_numpy(whole * steps[:, None]).view(weights.shape).transpose(1, -1)
            layer.weight = torch.nn.Parameter(weights.contiguous(), requires_grad=False)
    return network.to(device)


def _multiply(product: Product, rows: torch.Tensor) -> torch.Tensor:
    flat = rows.reshape(-1, rows.shape[-1]).contiguous()
    return torch.from_numpy(product(flat.numpy())).view(*rows.shape[:-1], -1)


def _convolve(product: Product, width: int, stride: int, padding: int, signal: torch.Tensor) -> torch.Tensor:
    """[clip, channel, time], as a product with each window's values in a row."""
    frames = torch.nn.functional.pad(signal.mT, (0, 0, padding, padding)).contiguous()
    return _multiply(product, frames.unfold(1, width, stride).mT.flatten(2)).mT


def by_pieces(
    clips: Iterable[Samples],
    function: Callable[[Sequence[np.ndarray]], Iterable[Result]],
    full: Callable[[Sequence[np.ndarray]], bool],
) -> Iterator[list[Result]]:
    """For each clip, the results for its pieces. `function` gets a batch of them whenever that is `full`.

    A clip is read before the next is drawn. It is cut into equal pieces of up to 30 s, or into none if it is under
    25 ms. Missing samples are silence.
    """
    waiting = collections.deque[list[Result]]()
    owners, pieces = list[list[Result]](), list[np.ndarray]()

    def run() -> None:
        for owner, result in zip(owners, function(pieces) if pieces else (), strict=True):
            owner.append(result)
        owners.clear()
        pieces.clear()

    for clip in clips:
        waiting.append([])
        count = -(-len(clip) // _LONGEST) * (len(clip) >= _SHORTEST)
        for start, end in itertools.pairwise(np.linspace(0, len(clip), count + 1, dtype=int).tolist()):
            owners.append(waiting[-1])
            pieces.append(np.nan_to_num(clip[start:end]))
            if full(pieces):
                run()
        while waiting and not (owners and waiting[0] is owners[0]):
            yield waiting.popleft()
    run()
    yield from waiting


@contextlib.contextmanager
def inferring(device: torch.device) -> Iterator[None]:
    """A GPU multiplies in half precision."""
    with one_thread(), torch.inference_mode(), torch.autocast(device.type, torch.float16, device.type == "cuda"):
        yield
