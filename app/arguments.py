"""The commands, each with its options, and the reading of a command line."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from . import options as o
from . import robust_options as r
from . import word_options as w

_TABLE = o.out("a .parquet, .csv or .arff file, or - for CSV on standard output", required=True)
_RUN = (
    o.corpus,
    o.sources("*", o.ANYWHERE),
    o.harvest,
    o.extract,
    r.cutting,
    w.bagging,
    o.grow,
    r.grow,
    o.audio,
    o.retry,
)
# fmt: off
COMMANDS: dict[str, tuple[Any, ...]] = {
    "run": ("run every stage; the data set lands in CORPUS/export",
            *_RUN, o.engine),
    "submit": ("the same, unattended, as a job of a batch system", *_RUN, o.cluster, o.submit),
    "demo": ("run every stage on voices that it synthesises", o.demo, o.engine),
    "harvest": ("add sources to a corpus, or look again at those it has",
                o.corpus, o.sources("*", o.ANYWHERE), o.harvest, o.retry, o.dry_run, o.engine),
    "extract": ("cut recordings into clips and measure them", o.corpus, o.extract, r.cutting, o.retry, o.engine),
    "codebook": ("learn audio words, and give each clip its bag", o.corpus, w.codebook, o.engine),
    "transcribe": ("write down, with Whisper, the clips that have no text", o.corpus, o.transcribe, o.engine),
    "labels import": ("add a table of labels or answers", o.corpus, o.table, o.attributes, o.columns),
    "labels questions": ("write the queued questions as a table to fill in", o.corpus, o.questions),
    "grow": ("label every clip from few answers",
             o.corpus, o.grow, r.grow, o.sets("learn from this set (default: all that are extracted)"), o.engine),
    "annotate": ("serve the page on which people answer", o.corpus, o.annotate),
    "raters": ("say how far each rater is trusted, and how they agree", o.corpus, o.json),
    "certify": ("audit the model's labels, and certify their precision", o.corpus, o.certify),
    "export": ("write the data set", o.corpus, o.export, o.engine),
    "report": ("write one HTML file about the corpus and its labels",
               o.corpus, o.out("default: CORPUS/report.html"), o.audio),
    "features": ("measure files, with no corpus",
                 o.sources("+"), _TABLE, o.features, o.measuring, o.columns, o.threads),
    "bags": ("make bags of words of any table of frames, with no corpus", w.bags, _TABLE, o.windows, o.columns),
    "plot": ("draw a file's spectrogram with contours",
             o.plot, o.out("a .png, .pdf or .svg file", required=True), o.measuring),
    "evaluate": ("test and compare models on unseen speakers", o.corpus, o.evaluate, r.degrade, o.json, o.engine),
    "tune": ("choose how audio is cleaned and cut, by the model's confidence", o.corpus, r.tune, o.json, o.engine),
    "evolve": ("search for better features and a better model", o.corpus, r.evolve, o.json, o.engine),
    "screen": ("score each clip for a synthetic or altered voice", o.corpus, r.screen, o.json, o.engine),
    "discover": ("propose new attributes from tags and voices", o.corpus, o.discover, o.json, o.engine),
    "predict": ("apply the corpus's models to new audio",
                o.corpus, o.sources("+"), o.predict, o.csv, o.columns, o.threads),
    "forget": ("remove speakers, recordings or sources for good", o.corpus, o.forget),
    "status": ("say what a corpus holds", o.corpus, o.json, o.problems),
    "models history": ("list the last versions of a corpus's models", o.corpus, o.json),
    "models rollback": ("return to an earlier version, and hold it", o.corpus, r.rollback, o.json, o.engine),
    "models fetch": ("fetch the speech detector, or an encoder, for machines that will be offline", o.encoder),
}
# fmt: on


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and its arguments by keyword."""
    name = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
    if name is None:
        _explain(words)
    words = words[len(name.split()) :]
    arguments = vars(_parser(name, *COMMANDS[name]).parse_intermixed_args(words))
    if name == "submit":  # its script repeats the words: all of them, and those that are `run`'s
        arguments |= {"words": words, "run_words": _parser(name, "", o.submit).parse_known_args(words)[1]}
    return name, arguments


def _parser(name: str, summary: str, *parts: Callable[[o.Parser], Any]) -> o.Parser:
    parser = o.Parser(f"voxmine {name}", description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    for add in parts:
        add(parser)
    return parser


def _explain(words: list[str]) -> NoReturn:
    listing = "\n".join(f"  {name:<17} {summary}" for name, (summary, *_) in COMMANDS.items())
    parser = o.Parser(
        "voxmine",
        usage="voxmine COMMAND [--help] ...",
        description=f"Turn audio into a labelled speech data set, with few answers.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        print("voxmine", version("voxmine"))
    elif not words or {"-h", "--help"} & set(words):
        parser.print_help()
    else:
        parser.error(f"{' '.join(words[:2])!r} is no command; choose from {', '.join(COMMANDS)}")
    parser.exit()
