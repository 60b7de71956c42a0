"""The `voxmine` program: set-up, and how it ends."""

import gc
import logging
import os
import signal
import sys

from ..corpus.errors import VoxmineError, is_full_disk, printable
from .arguments import parse

MISTAKE, FAULT, INTERRUPTED = 2, 1, 130


class _Messages(logging.Handler):
    """Writes to whatever standard error is at the time, so that messages appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def main() -> int:
    command, arguments = parse(sys.argv[1:])
    # Work is divided among processes or threads of our own, and gives the same values in any of them.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own heap keeps 100 MB more
    gc.set_threshold(50_000)  # imports make many objects and no garbage; collecting less often saves a sixth of a start
    logger = logging.getLogger("voxmine")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from .commands import execute

        execute(command, arguments)
        sys.stdout.flush()
    except VoxmineError as error:
        _say(f"voxmine: {error}")
        return MISTAKE
    except KeyboardInterrupt:
        _say("voxmine: stopped. Finished work is kept; run the command again to continue.")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if is_full_disk(error):
            where = f" at {error.filename}" if error.filename else ""
            _say(
                f"voxmine: the disk is full{where} ({error.strerror}). Finished work is kept; make room, and run again."
            )
            return FAULT
        _say(f"voxmine: {error}. Finished work is kept; mend that and run the command again.")
        return (
            MISTAKE
            if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError)
            else FAULT
        )
    finally:
        gc.freeze()  # the process is about to end, and need not take its objects apart
    return 0
