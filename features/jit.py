"""Compiling kernels with Numba: once per installation, under a lock, and quick to load afterwards."""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

from ..corpus.cache import cache_folder

log = logging.getLogger(__name__)

# A kernel's annotations are its Numba signature, so each is compiled for one set of types only.
Vector = Annotated[NDArray[np.float32], numba.float32[::1]]
Matrix = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Panels = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]
Doubles = Annotated[NDArray[np.float64], numba.float64[::1]]
Indices = Annotated[NDArray[np.int32], numba.int32[::1]]
Bytes = Annotated[NDArray[np.uint8], numba.uint8[:, ::1]]
IndexMatrix = Annotated[NDArray[np.int32], numba.int32[:, ::1]]
Int = Annotated[int, numba.int64]
Float = Annotated[float, numba.float32]

Function = TypeVar("Function", bound=Callable[..., Any])

# Every liberty of fast maths except those that assume there is no NaN, which here means "undefined".
_njit: Any = numba.njit  # its stubs leave out the options that are passed on to the compiler
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_CONFIG_LOCK = threading.Lock()


def helper(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, so arrays are passed to it without reference counting."""
    return cast(Function, _njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)(function))


def kernel(function: Function) -> Function:
    """A function that Python calls. It writes into arrays that the caller made, and releases the GIL."""
    signature = tuple(hint.__metadata__[0] for name, hint in function.__annotations__.items() if name != "return")
    compiled = _njit(**_OPTIONS, nogil=True, _nrt=False)(function)
    with contextlib.ExitStack() as locks:
        if folder := _kernel_folder():
            compiled._cache = _Cache(function, folder, locks)
        compiled.compile(signature)
    compiled.disable_compile()
    return cast(Function, compiled)


class _Cache(FunctionCache):
    """Numba's cache, less the quarter second that it spends readying a compiler which a hit never uses."""

    def __init__(self, function: Callable[..., Any], folder: Path, locks: contextlib.ExitStack) -> None:
        self.folder, self.locks = folder, locks
        with _CONFIG_LOCK:
            theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
            try:
                super().__init__(function)
            finally:
                numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if found := self._load_overload(sig, target_context):
            return found
        # Of many workers that start together, one compiles; the others wait here and then find its result.
        fcntl.flock(self.locks.enter_context((self.folder / "lock").open("w")), fcntl.LOCK_EX)
        if found := self._load_overload(sig, target_context):
            return found
        _announce()
        return None


@functools.cache
def _announce() -> None:
    log.warning("Compiling voxmine's kernels for this machine. This happens once and takes under a minute.")


@functools.cache
def _kernel_folder() -> Path | None:
    """A folder named after all of the package's source, since Numba misses a change in a helper's file."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    folder = cache_folder() / "kernels" / hashlib.sha256(source).hexdigest()[:16]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        return folder
    log.warning("Cannot write to %s, so kernels are compiled on every start. Set VOXMINE_CACHE to a folder.", folder)
    return None
