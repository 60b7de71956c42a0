"""Where PyTorch computes, for the networks that measure and those that learn."""

import contextlib
import os
from collections.abc import Iterator

import torch


def best_device() -> torch.device:
    """Workers on one machine spread over its GPUs."""
    return torch.device(f"cuda:{os.getpid() % torch.cuda.device_count()}" if torch.cuda.is_available() else "cpu")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Workers are the unit of parallel work, and sums come out the same on any of them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
