"""Where compiled kernels and fetched models are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`$VOXMINE_CACHE`, or the user's cache folder. Never the package's own, which may be read-only."""
    return Path(os.environ.get("VOXMINE_CACHE") or platformdirs.user_cache_dir("voxmine"))
