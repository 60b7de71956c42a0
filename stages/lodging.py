"""The corpus's copy of a pretrained model, which workers read without a network."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from ..corpus.cache import cache_folder
from ..corpus.errors import VoxmineError
from ..corpus.store import Store
from ..features.pretrained import configuration, model_files, require_whisper

_LAST = "config.json"  # a copy that has it is whole


def store_model(store: Store, folder: Path) -> str:
    """Copy a model to where workers can read it without a network. The name that it gets there hashes its files."""
    files, hashes = sorted(model_files(folder), key=lambda path: path.name == _LAST), hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashes.update(hashlib.file_digest(file, "sha256").digest())
    name = f"models/{configuration(folder, folder)['model_type']}-{hashes.hexdigest()[:12]}"
    if not store.exists(f"{name}/{_LAST}"):
        for path in files[:-1]:
            with path.open("rb") as source, store.create(f"{name}/{path.name}") as target:
                shutil.copyfileobj(source, target)
        store.replace(f"{name}/{_LAST}", files[-1].read_bytes())
    return name


def stored_folder(store: Store, name: str) -> Path:
    """The corpus's copy, or from an object store this machine's copy of that."""
    require_whisper()
    if not store.exists(f"{name}/{_LAST}"):
        raise VoxmineError(f"{store}/{name} has gone. Give that model again, as in `voxmine extract --encoder NAME`.")
    if store.local:
        return Path(store.path(name))
    if not (folder := cache_folder() / name).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            store.fs.get(store.path(name) + "/", draft := os.path.join(scratch, "model"), recursive=True)  # noqa: PTH118
            with contextlib.suppress(OSError):  # another worker was first
                Path(draft).rename(folder)
    return folder
