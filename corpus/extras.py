"""Optional packages."""

import importlib.util

from .errors import VoxmineError, listed


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    if lacking := [name for name in packages if not importlib.util.find_spec(name)]:
        raise VoxmineError(
            f"{purpose} need {listed(lacking)}. In voxmine's folder, install the extra: pip install '.[{extra}]'"
        )
