"""One spelling for each language."""

import contextlib
import functools
import re

import iso639
from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue

from ..corpus.errors import VoxmineError

_NONE = {"und", "mul", "mis", "zxx"}
_NAMES = {"greek": "el", "farsi": "fa", "mandarin": "cmn", "cantonese": "yue", "swahili": "sw", "malay": "ms"}


@functools.lru_cache(maxsize=1024)
def language_code(text: str | None) -> str | None:
    """ISO 639-1, or 639-3 where there is none, from a code, a tag such as `en-GB` or an English name."""
    name = (text or "").strip()
    for spelling in (_NAMES.get(name.lower(), re.split("[-_]", name)[0].lower()), name.title()):
        with contextlib.suppress(InvalidLanguageValue, DeprecatedLanguageValue):
            language = iso639.Lang(spelling)
            return None if language.pt3 in _NONE else language.pt1 or language.pt3 or None
    return None


def is_among(code: str | None, wanted: tuple[str, ...]) -> bool:
    """Mandarin is among Chinese."""
    macro = code and iso639.Lang(code).macro()
    return bool({code, macro and (macro.pt1 or macro.pt3)} & set(filter(None, map(language_code, wanted))))


def known_language(text: str) -> str:
    if not (code := language_code(text)):
        raise VoxmineError(f"{text!r} is no known language. Give an ISO 639 code or an English name, such as fr.")
    return code


def three_letters(text: str) -> str:
    return str(iso639.Lang(known_language(text)).pt3)
