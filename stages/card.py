"""The data set card."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..corpus.activity import duration
from ..corpus.attributes import Attribute
from ..corpus.export import MARK
from ..corpus.markdown import markdown_table
from .certificates import Certificate
from .tallies import Tally


@dataclass(frozen=True)
class Labelled:
    attribute: Attribute
    classes: Sequence[str]
    tally: Tally
    tolerance: float | None
    certificate: Certificate | None


@dataclass(frozen=True)
class Contents:
    """`splits` gives each one's clips, seconds and speakers; `licences` and `sets` give clips and columns by name."""

    splits: Mapping[str, tuple[int, float, int]]
    unnamed: int
    outlets: int
    guessed: int
    licences: Mapping[str | None, int]
    sets: Mapping[str, int]
    labelled: Sequence[Labelled]
    audio: bool
    certified_only: bool
    filters: str


def write_card(contents: Contents) -> str:
    files = [line for split in contents.splits for line in (f"  - split: {split}", f"    path: data/{split}-*")]
    front = [
        "---",
        "configs:",
        "- config_name: default",
        "  data_files:",
        *files,
        "task_categories:",
        "- audio-classification",
        "---",
    ]
    splits = (
        (name, f"{clips:,}", duration(seconds), f"{speakers:,}")
        for name, (clips, seconds, speakers) in contents.splits.items()
    )
    parts = [
        "\n".join(front),
        MARK,
        "# Speech data set",
        "A row is a clip of speech from `start` to `end` seconds of the recording `source`."
        + " `audio` is that clip as 16 kHz mono FLAC." * contents.audio
        + _QUALITY
        + f" Only clips with {contents.filters} are included." * bool(contents.filters),
        "## Splits",
        markdown_table(("Split", "Clips", "Length", "Known speakers"), splits),
        _disjointness(contents) + _GUESSED * bool(contents.guessed),
    ]
    if contents.labelled:
        parts += ["## Labels", _ORIGINS + _CERTIFIED_ONLY * contents.certified_only]
        parts += [part for labelled in contents.labelled for part in _attribute(labelled, bool(contents.filters))]
    if contents.sets:
        parts += [
            "## Features",
            markdown_table(("Set", "Columns"), ((_text(n), f"{w:,}") for n, w in contents.sets.items())),
            _FEATURES,
        ]
    licences = ((_text(name) if name else "not stated", f"{clips:,}") for name, clips in contents.licences.items())
    parts += ["## Licences", markdown_table(("Licence", "Clips"), licences), _PERSONAL]
    return "\n\n".join(parts) + "\n"


_ORIGINS = (
    "`NAME_origin` says where each label came from: `human` (this clip was answered), `imported` (from a table), "
    "`speaker` (from another clip of this speaker), `metadata` (model-labelled, in agreement with the recording's "
    "tags, title or the like) or `model`. Model-labelled values can be wrong; `NAME_confidence` is the model's "
    "estimate of the chance that one is right, and no audit. The model saw all splits, so test only on labels of the "
    "first three origins, and not on those of origin `speaker` where `speaker_guessed` is true."
)
_CERTIFIED_ONLY = " Model-labelled values that no certificate covers are left empty."
_FEATURES = (
    "NaN means undefined, as for pitch without a voice. Columns named as in openSMILE follow the published "
    "definitions, and are comparable with its values but not interchangeable."
)
_QUALITY = (
    " `snr` (dB), `clipping` (a share of the samples) and `bandwidth` (Hz) are estimated from the clip, and "
    "`several_speakers` marks one in which more than one voice was found."
)
_GUESSED = (
    " Where `speaker_guessed` is true, `speaker` is a cluster of voices within one recording, and "
    "`speaker_confidence` the estimated chance that the clip belongs to it."
)
_PERSONAL = (
    "Each row has its `licence`, and in `credit` whom to name for it. Check the sources' terms before you share this. "
    "A voice is personal data."
)


def _disjointness(contents: Contents) -> str:
    clips = sum(clips for clips, _, _ in contents.splits.values())
    if not contents.unnamed:
        return "The splits share no speaker and no recording."
    more = ["known speaker"] * (contents.unnamed < clips) + ["feed, channel or uploader"] * bool(contents.outlets)
    shared = " and no ".join(["recording", *more])
    return (
        f"The splits share no {shared}. The speakers of {contents.unnamed:,} clips are not known, "
        "so one person may be heard in several splits."
    )


def _attribute(labelled: Labelled, filtered: bool) -> list[str]:
    attribute, tally = labelled.attribute, labelled.tally
    names = ", ".join(f"{number} {_text(name)}" for number, name in enumerate(labelled.classes))
    kinds = {"class": f"A class of the {attribute.level}: {names}.", "number": f"A number of the {attribute.level}."}
    meaning = kinds.get(attribute.kind, f"Tags of the {attribute.level}: {', '.join(map(_text, labelled.classes))}.")
    if labelled.tolerance:
        meaning += (
            f" A model's value counts as right within {labelled.tolerance:g} of the truth. "
            f"`{attribute.name}_low` to `{attribute.name}_high` should hold the truth nine times in ten."
        )
    parts = [f"### {_text(attribute.name)}", meaning, _text(str(tally)) + "."]
    if certificate := labelled.certificate:
        parts.append(f"**Certificate.** {certificate}")
        for title, groups in (("Class", certificate.by_class), ("Source", certificate.by_source)):
            if groups:
                rows = ((_text(name), *(f"{count:,}" for count in counts)) for name, counts in groups.items())
                parts.append(markdown_table((title, "Covered", "Audited", "Right"), rows))
        parts.append(
            "The claim is for the covered labels as a whole, not for each class or source, nor for other audio."
            + " It was made before clips were filtered, and may not hold for those that are left." * filtered
        )
    return parts


def _text(text: str) -> str:
    """Users' text, with nothing left that Markdown or HTML would act on."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|\b_|_\b|:(?=/)", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))
