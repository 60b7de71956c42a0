"""Which of a source's items are wanted."""

from ..corpus.settings import Source
from .items import Item
from .languages import is_among, language_code
from .licences import allows

LICENCE, DURATION, LANGUAGE, TOO_LARGE = "licence", "duration", "language", "too large"
BY_CHOICE = (LICENCE, DURATION, LANGUAGE, TOO_LARGE)  # reasons that the source's own settings gave
_BYTES_A_SECOND = 16_000  # 128 kbit/s


def refusal(source: Source, item: Item) -> tuple[str, str] | None:
    """The reason and its detail. A length that is not known yet passes."""
    licence = item.licence or source.own_licence
    if item.refusal:
        return item.refusal
    if not item.named and not allows(source.licence, licence):
        return LICENCE, f"{licence or 'none is stated':.100}; --licence any takes it"
    code = language_code(item.language)
    if source.languages and (code or not item.named) and not is_among(code, source.languages):
        return LANGUAGE, f"it is in {code}" if code else "none is stated"
    if (item.size or 0) > source.max_megabytes * 1e6:
        return TOO_LARGE, f"over {source.max_megabytes:,g} MB; raise --max-megabytes"
    return length_refusal(source, item.seconds)


def length_refusal(source: Source, seconds: float | None) -> tuple[str, str] | None:
    fits = seconds is None or source.min_seconds <= seconds <= (source.max_seconds or seconds)
    return None if fits else (DURATION, f"it lasts {seconds:,.1f} s")


def expected_seconds(item: Item) -> float:
    return item.seconds or (item.size or 0) / _BYTES_A_SECOND


def expected_size(item: Item) -> float:
    return item.size or (item.seconds or 0) * _BYTES_A_SECOND


def is_full(source: Source, items: float, seconds: float) -> bool:
    return 0 < source.max_items <= items or 0 < source.max_hours * 3600 <= seconds
