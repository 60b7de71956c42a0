"""Reading text files that people wrote."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from .errors import VoxmineError


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, or the UTF that its first bytes announce
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise VoxmineError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def unquoted(cell: str) -> str:
    """A cell of a file whose quotes are mostly plain characters: only one that is properly quoted loses them."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(data, name))
    except tomllib.TOMLDecodeError as error:
        raise VoxmineError(f"{name} is not valid TOML: {error}. Mend that line.") from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise VoxmineError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    return parse_toml(read_bytes(path), os.fspath(path))
