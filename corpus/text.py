"""Reading text files that people wrote."""

import json
import math
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from .errors import VoxmineError

LARGEST_TEXT = 64 * 2**20  # bytes of settings or subtitles


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, or the UTF that its first bytes announce
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise VoxmineError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def unquoted(cell: str) -> str:
    """A cell of a file whose quotes are mostly plain characters: only one that is properly quoted loses them."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]++|"")*+"', cell) else cell


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    text = decode(data, name)
    try:
        return tomllib.loads(text, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise VoxmineError(f"{name} is not valid TOML: {error}. Mend that line.") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"no setting can be {text}")
    return number


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise VoxmineError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_within(path: str | os.PathLike[str], largest: int, remedy: str) -> bytes:
    if Path(path).is_file():
        check_size(os.fspath(path), Path(path).stat().st_size, largest, remedy)
    return read_bytes(path)


def check_size(name: str, size: int, largest: int, remedy: str) -> None:
    if size > largest:
        limit = f"{largest // 2**30} GB" if largest >= 2**30 else f"{largest // 2**20} MB"
        raise VoxmineError(f"{name} is over {limit}. {remedy}")


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    return parse_toml(read_within(path, LARGEST_TEXT, "Name a file of settings."), os.fspath(path))
