"""The data set card."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..corpus.activity import duration
from ..corpus.attributes import Attribute
from ..corpus.export import MARK
from ..corpus.printing import markdown_table
from ..learning.crowd import Crowd
from .certificates import Certificate
from .rows import Shape
from .tallies import Tally


@dataclass(frozen=True)
class Labelled:
    attribute: Attribute
    classes: Sequence[str]
    tally: Tally
    tolerance: float | None
    certificate: Certificate | None
    crowd: Crowd


@dataclass(frozen=True)
class Contents:
    """`splits` gives each one's rows, seconds and speakers; `licences` and `sets` give clips and columns by name."""

    splits: Mapping[str, tuple[int, float, int]]
    unnamed: int
    outlets: int
    guessed: int
    licences: Mapping[str | None, int]
    sets: Mapping[str, int]
    labelled: Sequence[Labelled]
    format: str
    shape: Shape
    audio: bool
    certified_only: bool
    human_test: bool
    filters: str
    screened: bool


def _front_matter(contents: Contents) -> str:
    """For the Hugging Face hub, which knows a licence only by its own name for it."""
    rows, names = sum(rows for rows, _, _ in contents.splits.values()), [name or "" for name in contents.licences]
    licences = {name.lower() if name.lower() in _HUB_LICENCES else "other" if name else "unknown" for name in names}
    lines = ["license:", *(f"- {name}" for name in sorted(licences)), "task_categories:", "- audio-classification"]
    lines += [
        "size_categories:",
        f"- {_SIZES[min(max(len(str(rows)) - 3, 0), len(_SIZES) - 1)]}",
        "tags:",
        "- speech",
        "- voxmine",
    ]
    if contents.format in ("parquet", "csv"):
        path = "data/{}-*" if contents.format == "parquet" else "data/{}.csv"
        lines += ["configs:", "- config_name: default", "  data_files:"]
        lines += [
            line for split in contents.splits for line in (f"  - split: {split}", f"    path: {path.format(split)}")
        ]
    return "\n".join(["---", *lines, "---"])


def write_card(contents: Contents) -> str:
    shape = contents.shape
    splits = (
        (name, f"{rows:,}", duration(seconds), f"{speakers:,}")
        for name, (rows, seconds, speakers) in contents.splits.items()
    )
    located = " from `start` to `end` seconds of the recording `source`" * (not shape.anonymous)
    parts = [
        _front_matter(contents),
        MARK,
        "# Speech data set",
        (f"A row is a clip of speech{located}." if shape.per == "clip" else _SUMMED.format(shape.per))
        + " Its audio is 16 kHz mono FLAC." * contents.audio
        + _QUALITY
        + _ALTERED * contents.screened
        + f" Only clips with {_text(contents.filters).replace('&#96;', '`')} are included." * bool(contents.filters)
        + _ANONYMOUS * shape.anonymous,
        _READERS[contents.format].format(split=next(iter(contents.splits))),
        "## Splits",
        markdown_table(("Split", "Rows", "Speech", "Known speakers"), splits),
        _disjointness(contents) + _GUESSED * bool(contents.guessed) + _HUMAN_TEST * contents.human_test,
    ]
    if contents.labelled:
        parts += ["## Labels", _ORIGINS + _CERTIFIED_ONLY * contents.certified_only]
        parts += [part for labelled in contents.labelled for part in _attribute(labelled, contents)]
    if contents.sets:
        parts += [
            "## Features",
            markdown_table(("Set", "Columns"), ((_text(n), f"{w:,}") for n, w in contents.sets.items())),
            _FEATURES,
        ]
    licences = ((_text(name) if name else "not stated", f"{clips:,}") for name, clips in contents.licences.items())
    parts += ["## Licences", markdown_table(("Licence", "Clips"), licences), _PERSONAL]
    return "\n\n".join(parts) + "\n"


_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_HUB_LICENCES = {
    *("cc0-1.0", "mit", "apache-2.0", "cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0"),
    *("cc-by-sa-4.0", "cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0", "cc-by-nd-4.0"),
}
_READERS = {
    "parquet": "Load it with `datasets.load_dataset(FOLDER)`. `croissant.json` describes it for other tools.",
    "csv": "Each split is a file such as `data/{split}.csv`. A text that a spreadsheet would run begins with `'`.",
    "arff": "Open `data/{split}.arff` in WEKA or MEKA. `data/{split}.rows.csv` has the other columns of its rows.",
    "lhotse": "Load `data/{split}_recordings.jsonl.gz` and `data/{split}_supervisions.jsonl.gz` with Lhotse.",
    "audformat": 'Load it with `audformat.Database.load("data")`. It has a table for each split.',
}
_SUMMED = (
    "A row is a {0}. Its features and numbers are means over its clips, weighted by their lengths, and its class is "
    "the one that most of its speech has. Pauses are the gaps between clips, in seconds."
)
_ANONYMOUS = (
    " It has no audio, paths, text or credits, and its ids are pseudonyms. Features and labels can still be matched "
    "to a voice by someone who has the recording."
)
_HUMAN_TEST = " The test split has only labels that people gave. The model of the other labels learnt from them."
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
_ALTERED = (
    " `altered` is a model's score, from 0 to 1, that the voice is synthetic or shifted. It has learnt from a few "
    "kinds of alteration only, and proves nothing either way."
)
_GUESSED = (
    " Where `speaker_guessed` is true, `speaker` is a cluster of voices within one recording, and "
    "`speaker_confidence` the estimated chance that the clip belongs to it."
)
_PERSONAL = (
    "Each row has its `licence` and, unless it is anonymous, a `credit`. Check the sources' terms before you share "
    "this. A voice is personal data."
)


def _disjointness(contents: Contents) -> str:
    if not contents.unnamed:
        return "The splits share no speaker and no recording."
    more = ["known speaker"] * any(known for _, _, known in contents.splits.values()) + [
        "feed, channel or uploader"
    ] * bool(contents.outlets)
    shared = " and no ".join(["recording", *more])
    return (
        f"The splits share no {shared}. The speakers of {contents.unnamed:,} clips are not known, "
        "so one person may be heard in several splits."
    )


def _attribute(labelled: Labelled, contents: Contents) -> list[str]:
    attribute, tally = labelled.attribute, labelled.tally
    names = ", ".join(
        f"{number} " * (contents.format == "parquet") + _text(name) for number, name in enumerate(labelled.classes)
    )
    kinds = {"class": f"A class of the {attribute.level}: {names}.", "number": f"A number of the {attribute.level}."}
    meaning = kinds.get(attribute.kind, f"Tags of the {attribute.level}: {', '.join(map(_text, labelled.classes))}.")
    if labelled.tolerance:
        meaning += f" A model's value counts as right within {labelled.tolerance:g} of the truth."
        interval = f" `{attribute.name}_low` to `{attribute.name}_high` should hold the truth nine times in ten."
        meaning += interval * (contents.shape.per == "clip")
    parts = [f"### {_text(attribute.name)}", meaning, _text(str(tally)) + "."]
    if raters := labelled.crowd.raters.values():
        alpha = (
            "" if labelled.crowd.agreement is None else f" Their agreement (alpha) is {labelled.crowd.agreement:.2f}."
        )
        parts[-1] += f" Answers: {sum(rater.answers for rater in raters):,}. Raters: {len(raters)}.{alpha}"
    if certificate := labelled.certificate:
        parts.append(f"**Certificate.** {certificate}")
        for title, groups in (("Class", certificate.by_class), ("Source", certificate.by_source)):
            if groups and not (title == "Source" and contents.shape.anonymous):
                rows = ((_text(name), *(f"{count:,}" for count in counts)) for name, counts in groups.items())
                parts.append(markdown_table((title, "Covered", "Audited", "Right"), rows))
        parts.append(
            "The claim is for the covered labels as a whole, not for each class or source, nor for other audio."
            + " It was made before clips were filtered, and may not hold for those that are left."
            * bool(contents.filters)
        )
    return parts


def _text(text: str) -> str:
    """Users' text, with nothing left that Markdown or HTML would act on."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|\b_|_\b|:(?=/)", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))
