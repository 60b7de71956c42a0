"""Finding a pretrained model's files, by its name on the Hugging Face hub or in a folder. Nothing in them is run."""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

from ..corpus.errors import VoxmineError, listed
from ..corpus.extras import require_extra
from ..corpus.text import read_bytes

WHISPER = "whisper"
DEFAULT_MODEL = "openai/whisper-base"
KINDS = (WHISPER, "wav2vec2", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_PACKAGES = ("torch", "transformers", "huggingface_hub", "onnx")
_FILES = (
    *("config.json", "preprocessor_config.json", "processor_config.json", "generation_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "model.safetensors.index.json"),
    *("model.safetensors", "model-?????-of-?????.safetensors"),
)
_LOADS_CODE = ("auto_map", "quantization_config", "transformers_weights", "attn_implementation")


def require_whisper() -> None:
    require_extra("whisper", "Embeddings and transcripts", *_PACKAGES)


def find_model(name: str | os.PathLike[str], kinds: tuple[str, ...] = KINDS) -> Path:
    """The folder of a model of one of `kinds`. One from the hub is downloaded once, into the hub client's own cache."""
    require_whisper()
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _downloaded(os.fspath(name))
    if (kind := configuration(folder, name).get("model_type")) not in kinds:
        raise VoxmineError(f"{name} is a model of the kind {kind!r}. Choose one of: {listed(kinds)}.")
    if not any(path.suffix == ".safetensors" for path in model_files(folder)):
        raise VoxmineError(
            f"{name} has no model.safetensors, and other formats can hold code. Convert it, and give its folder."
        )
    return folder


@functools.cache
def _downloaded(name: str) -> Path:
    import huggingface_hub.utils

    wrong = f"There is no folder {name}, and it could not be fetched from the Hugging Face hub"
    if name.count("/") != 1 or name.startswith(("/", ".", "~")) or Path(name).parent.exists():
        raise VoxmineError(f"There is no folder {name}. Give a model's folder, or a hub name such as {DEFAULT_MODEL}.")
    if not sys.stderr.isatty():
        huggingface_hub.utils.disable_progress_bars()
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_FILES)))
    except (OSError, ValueError) as error:
        raise VoxmineError(
            f"{wrong} ({str(error).splitlines()[0].rstrip('.')}). Check the name; without a network, run `voxmine "
            "models fetch --encoder NAME` elsewhere and give a copy of the folder that it prints."
        ) from None


def model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in _FILES for path in folder.glob(pattern))


def configuration(folder: Path, name: object, of: str = "") -> dict[str, Any]:
    """The model's settings, less those that would have its library load code."""
    try:
        settings = dict(json.loads(read_bytes(folder / f"{of}config.json")))
    except (ValueError, TypeError):
        raise VoxmineError(
            f"{name} has no readable {of}config.json. Give a model that transformers has saved."
        ) from None
    return {key: value for key, value in settings.items() if key[:1] != "_" and key not in _LOADS_CODE}
