"""`voxmine.toml`: the format version, the sources, and the settings that `voxmine run` continues with."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from .attributes import WELL_KNOWN, Attribute, column_key
from .errors import VoxmineError
from .rules import Rule
from .text import LARGEST_TEXT, check_size, decode, parse_toml

FILE = "voxmine.toml"
FORMAT = 1
NOISE_LEVELS = (10, 20, 30)  # dB of signal to noise, between the four levels
OWN_MODEL = "gp"  # grow's own, a Gaussian process
REMOTE = re.compile(r"[a-z][\w+-]+:", re.IGNORECASE)
_CHOICES = (
    "licence",
    "download",
    "segment",
    "strategy",
    "method",
    "scaling",
    "norm",
    "level",
)  # keys whose values may come in any letter case

Segment = Literal["auto", "vad", "none"]
Enhancement = Literal["none", "denoise", "separate"]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Amount = Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Source(_Section, frozen=True):
    """`columns` maps our column names to a table's headers. Sources with the same `speakers` share speaker ids.

    A source that has a `service` is listed by it, within the limits. A limit of 0 is none.
    """

    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
    location: str
    service: str | None = None
    columns: dict[str, str] = {}
    speakers: str | None = None
    pattern: str | None = None
    rttm: str | None = None
    own_licence: str | None = None
    licence: Literal["open", "noncommercial", "any"] = "open"
    languages: tuple[str, ...] = ()
    max_items: Count = 0
    max_hours: Amount = 0
    min_seconds: Amount = 0
    max_seconds: Amount = 0
    max_megabytes: Positive = 2000
    pace: Amount = 0
    connections: Annotated[int, msgspec.Meta(ge=1, le=64)] | None = None
    timeout: Positive = 30
    contact: Annotated[str, msgspec.Meta(pattern=r"^[ -~]*\Z", max_length=200)] | None = None
    download: Literal["here", "workers"] = "here"

    @property
    def remote(self) -> bool:
        return bool(REMOTE.match(self.location))


class Extract(_Section, frozen=True):
    """`enhance` is empty, or has a method for each level of noise, from the noisiest."""

    sets: tuple[str, ...] = ()
    segment: Segment = "auto"
    speech_threshold: Annotated[float, msgspec.Meta(ge=0.05, le=0.95)] = 0.5
    longest: Annotated[float, msgspec.Meta(ge=2, le=20)] = 20
    enhance: tuple[Enhancement, ...] = ()
    descriptors: bool = True
    pitch_range: tuple[float, float] | None = None
    channel: Count | None = None
    keep_reposts: bool = False
    guess_speakers: bool = True
    speaker_model: Annotated[str, msgspec.Meta(pattern=r"^models/[\w-]+\.onnx$")] | None = None
    encoder: Annotated[str, msgspec.Meta(pattern=r"^models/\w[\w.-]*\Z")] | None = None

    def __post_init__(self) -> None:
        if len(self.enhance) not in (0, len(NOISE_LEVELS) + 1):
            raise ValueError(f"`enhance` needs a method for each of the {len(NOISE_LEVELS) + 1} levels of noise")


class Bagging(_Section, frozen=True):
    """How words are learnt and counted; docs/words.md explains each. With no `size`, it follows from the frames."""

    size: Annotated[int, msgspec.Meta(ge=2, le=20_000)] | None = None
    method: Literal["kmeans", "em", "random", "kmeans++", "equidistant"] = "kmeans"
    scaling: Literal["standard", "range", "none"] = "standard"
    per_class: str = ""
    groups: Annotated[tuple[str, ...], msgspec.Meta(max_length=100)] = ()
    split: Annotated[int, msgspec.Meta(ge=1, le=100)] = 4
    word_frames: Annotated[int, msgspec.Meta(ge=1, le=500)] = 16
    states: Annotated[int, msgspec.Meta(ge=1, le=10)] = 1
    merge_to: Count = 0
    stop_words: Count = 0
    assignments: Annotated[int, msgspec.Meta(ge=1, le=100)] = 5
    soft: bool = True
    ngrams: Annotated[int, msgspec.Meta(ge=1, le=4)] = 1
    log: bool = True
    idf: bool = False
    norm: Literal["none", "l1", "l2", "frames"] = "none"
    text: bool = False
    text_size: Annotated[int, msgspec.Meta(ge=1, le=20_000)] = 1000
    text_ngrams: Annotated[int, msgspec.Meta(ge=0, le=4)] = 1
    character_ngrams: Annotated[int, msgspec.Meta(ge=0, le=8)] = 3
    seed: Count = 0


class Codebook(Bagging, frozen=True):
    """With no `set`, the words are made of the descriptors of the first one that was extracted."""

    set: str | None = None


class Grow(_Section, frozen=True):
    """With no `attributes` or `sets`, all are used. On `hold`, the models stay as they are."""

    attributes: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()
    oracle: str | None = None
    budget: Count = 200
    target: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    strategy: Literal["coverage", "margin", "random"] = "coverage"
    self_training: bool = True
    model: str = OWN_MODEL
    smooth: bool | None = None
    augment: bool = False
    augment_noise: str | None = None
    hold: bool = False
    seed: Count = 0


class Settings(_Section, frozen=True):
    format: int
    sources: tuple[Source, ...] = ()
    extract: Extract = Extract()
    codebook: Codebook = Codebook()
    grow: Grow = Grow()
    attributes: tuple[Attribute, ...] = ()
    rules: tuple[Rule, ...] = ()
    sets: dict[str, dict[str, Any]] = {}


def model_name(text: str) -> str:
    """A model and its parameters, in the one spelling that is recorded."""
    name, colon, parameters = "".join(text.lower().split()).partition(":")
    return name.replace("_", "-") + colon + parameters


def enhancements(given: str | Sequence[object]) -> list[str]:
    """One method stands for all levels of noise."""
    methods = [str(each).strip().lower() for each in (given.split(",") if isinstance(given, str) else given)]
    return [] if set(methods) == {"none"} else methods * (len(NOISE_LEVELS) + 1 if len(methods) == 1 else 1)


Record = TypeVar("Record", bound=msgspec.Struct)


def changed(record: Record, **changes: Any) -> Record:
    """A copy with the changes that are not None, checked as the file would be."""
    given = msgspec.to_builtins({key: value for key, value in changes.items() if value is not None})
    try:
        return msgspec.convert(msgspec.to_builtins(record) | given, type(record))
    except msgspec.ValidationError as error:
        raise VoxmineError(f"An option has a wrong value: {_explained(error)}. See --help.") from None


def _explained(error: msgspec.ValidationError) -> str:
    text = re.sub(r"Expected `str` matching regex .* - at", "That text is not allowed - at", str(error))
    return text.replace(" - at `$.", " at `").rstrip(".")


def parse_settings(data: bytes, name: str) -> Settings:
    check_size(name, len(data), LARGEST_TEXT, "List files in a table, and not as sources of their own.")
    plain = parse_toml(data, name)
    if isinstance(plain.get("format"), int) and plain["format"] > FORMAT:
        raise VoxmineError(f"{name} has format {plain['format']}, and this voxmine reads {FORMAT}. Upgrade voxmine.")
    if isinstance(tables := plain.get("attributes"), dict):
        plain["attributes"] = [_with_implied(key, table) for key, table in tables.items()]
    repeated = [each for key in ("sources", "rules") if isinstance(plain.get(key), list) for each in plain[key]]
    for section in [*repeated, *map(plain.get, ("extract", "codebook", "grow"))]:
        if isinstance(section, dict):
            section |= {key: section[key].lower() for key in _CHOICES if isinstance(section.get(key), str)}
    if isinstance(extract := plain.get("extract"), dict) and isinstance(extract.get("enhance"), str | list):
        extract["enhance"] = enhancements(extract["enhance"])
    if isinstance(grow := plain.get("grow"), dict) and isinstance(grow.get("model"), str):
        grow["model"] = model_name(grow["model"])
    try:
        return msgspec.convert(plain, Settings)
    except msgspec.ValidationError as error:
        places = list(tables) if isinstance(tables, dict) else []
        text = re.sub(
            r"attributes\[(\d+)\]", lambda n: "attributes." + "".join(places[int(n[1]) :][:1]), _explained(error)
        )
        raise VoxmineError(f"{name}: {text}. Mend that setting; docs/corpus.md lists the choices.") from None


def _with_implied(name: str, table: object) -> object:
    implied = dict(zip(("level", "kind"), WELL_KNOWN.get(column_key(name), ()), strict=False))
    if not isinstance(table, dict):
        return table
    return (
        implied | table | {key: str(table[key]).lower() for key in ("level", "kind") if key in table} | {"name": name}
    )


def render_settings(settings: Settings, earlier: bytes = b"") -> bytes:
    """The file's new text. Whatever has not changed keeps its place and its comments."""
    import tomlkit

    def merge(target: Any, values: dict[str, Any]) -> None:
        for key in [key for key in target if key not in values]:
            del target[key]
        for key, value in values.items():
            if isinstance(value, dict) and isinstance(target.get(key), dict):
                merge(target[key], value)
            elif key not in target or target[key] != value:
                target[key] = value

    plain = msgspec.json.decode(msgspec.json.encode(settings))
    if "attributes" in plain:
        plain["attributes"] = {attribute.pop("name"): attribute for attribute in plain["attributes"]}
    document = tomlkit.parse(decode(earlier, FILE))
    merge(document, plain)
    return tomlkit.dumps(document).encode()
