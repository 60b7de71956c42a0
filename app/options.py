"""Functions that add options. An option's destination is its stage's keyword, and is absent unless it is given."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

SOURCES = "a file, a folder, a glob in quotes, or a table (CSV, TSV, XLSX, Parquet) with a `file` column"
ANYWHERE = (
    f"{SOURCES}; a URL; or a search such as ytsearch20:WORDS, archive:QUERY, commons:TITLE or librivox:genre=NAME"
)
SYSTEMS = ["slurm", "pbs", "sge", "lsf", "htcondor"]
MODELS = "svm, knn, bayes, forest, mlp, hmm, lstm or end-to-end, with parameters as in svm:kernel=gaussian,select=0.1"
SETS = "egemaps, gemaps, compare, is12, bags, whisper, or a .toml file that declares a set"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _Pairs(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, text: Any, option: Any = None) -> None:
        ours, equals, theirs = text.partition("=")
        if not (ours and equals and theirs):
            parser.error(f"{option} {text} should be OURS=THEIRS, as in {option} file=path")
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | {ours: theirs})


def count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
    return int(text)


def positive(text: str) -> int:
    return count(text, 1)


def _channel(text: str) -> int | str:
    return text if text == "mix" else count(text)


def corpus(p: Parser) -> None:
    p.add_argument("corpus", metavar="CORPUS", help="a folder, or an fsspec URL such as s3://bucket/name")


def sources(nargs: str, text: str = SOURCES) -> Callable[[Parser], Any]:
    return lambda p: p.add_argument("sources", metavar="SOURCE", nargs=nargs, default=[], help=text)


def columns(p: Parser) -> None:
    p.add_argument(
        "--column", dest="columns", action=_Pairs, metavar="OURS=THEIRS", help="read a header as ours, as in file=path"
    )


def sets(text: str) -> Callable[[Parser], Any]:
    return lambda p: p.add_argument("--set", dest="sets", action="append", metavar="NAME", help=text)


def attributes(p: Parser) -> None:
    text = "a well-known name such as emotion, or NAME:clip|speaker:class|tags|number[:A,B,C|:LOW,HIGH]; repeatable"
    p.add_argument("--attribute", dest="attributes", action="append", metavar="NAME", help=text)


def harvest(p: Parser) -> None:
    columns(p)
    p.add_argument("--speakers", metavar="NAME", help="sources with the same NAME share their speaker ids")
    p.add_argument(
        "--pattern", help="read speakers and labels from the ends of paths, as in '{speaker}/*_{emotion}.wav'"
    )
    p.add_argument("--rttm", metavar="PATH", help="who speaks when: an RTTM file, or a folder of them")
    p.add_argument("--own-licence", metavar="TEXT", help="the licence of rows and items that state none")
    web = p.add_argument_group("for each source on the web, in a store or from Common Voice; a limit of 0 is none")
    text = "what a feed, site or search may offer to be taken (default: open)"
    web.add_argument("--licence", "--license", choices=["open", "noncommercial", "any"], type=str.lower, help=text)
    text = "take only this language, by code or name; can be repeated, and `any` drops the limit"
    web.add_argument("--language", dest="languages", action="append", metavar="NAME", help=text)
    web.add_argument("--max-items", type=count, metavar="N", help="stop once the source has given this many")
    web.add_argument("--max-hours", type=float, metavar="H", help="stop once it has given this much audio")
    web.add_argument("--min-seconds", type=float, metavar="S", help="leave shorter items")
    web.add_argument("--max-seconds", type=float, metavar="S", help="leave longer items")
    web.add_argument("--max-megabytes", type=float, metavar="MB", help="of one download (default: 2000)")
    web.add_argument("--pace", type=float, metavar="N", help="requests a second to a host, for the whole cluster")
    web.add_argument("--connections", type=positive, metavar="N", help="at once to a host (default: 16)")
    web.add_argument("--timeout", type=float, metavar="S", help="of a silent connection (default: 30)")
    web.add_argument("--contact", metavar="ADDRESS", help="your own, sent with requests; Wikimedia demands it")
    web.add_argument("--service", metavar="NAME", help="read the source as this service's, as for a mirror")
    web.add_argument("--download", choices=["here", "workers"], type=str.lower, help="where (default: here)")


def retry(p: Parser) -> None:
    p.add_argument("--retry", action="store_true", help="look again at what was refused, failed or was set aside")


def dry_run(p: Parser) -> None:
    p.add_argument("--dry-run", action="store_true", help="list what would be fetched and refused, and change nothing")


def measuring(p: Parser) -> None:
    p.add_argument(
        "--pitch-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="in hertz; by default the set's own"
    )
    p.add_argument("--channel", type=_channel, metavar="N", help="a channel, counted from 0, or `mix` (the default)")


def encoder(p: Parser) -> None:
    text = "the model of the set whisper: a hub name or a folder (default: openai/whisper-base)"
    p.add_argument("--encoder", metavar="NAME", help=text)


def transcribe(p: Parser) -> None:
    p.add_argument(
        "--model", metavar="NAME", help="a Whisper model's hub name or folder (default: openai/whisper-base)"
    )
    p.add_argument("--language", metavar="NAME", help="by code or name (default: it is guessed for each clip)")
    p.add_argument("--again", action="store_true", help="replace transcripts of another model or language")


def extract(p: Parser) -> None:
    sets(f"{SETS}; adds to the corpus's sets (default: egemaps)")(p)
    text = "auto keeps up to 20 s whole and cuts the rest at pauses (default); vad cuts all; none never cuts or drops"
    p.add_argument("--segment", choices=["auto", "vad", "none"], type=str.lower, help=text)
    p.add_argument(
        "--descriptors", action=argparse.BooleanOptionalAction, help="store the frame descriptors (default: yes)"
    )
    measuring(p)
    encoder(p)
    p.add_argument("--keep-reposts", action=argparse.BooleanOptionalAction, help="look for no copies (default: no)")
    text = "cluster the voices of a recording whose speakers are not named, and cut where they change (default: yes)"
    p.add_argument("--guess-speakers", action=argparse.BooleanOptionalAction, help=text)
    p.add_argument(
        "--speaker-model", metavar="FILE", help="an ONNX model whose embeddings tell voices apart; '' for none"
    )


def seed(p: Parser) -> None:
    p.add_argument("--seed", type=count, metavar="N", help="of every random choice (default: 0)")


def answers(budget: str) -> Callable[[Parser], None]:
    def add(p: Parser) -> None:
        p.add_argument(
            "--oracle",
            metavar="TABLE",
            help="true values that stand in for people: `file` and a column an attribute; '' for none",
        )
        p.add_argument("--budget", type=count, metavar="N", help=f"{budget} (default: 200)")

    return add


def smooth(p: Parser) -> None:
    text = "smooth a decoder's classes along each recording (default: for hmm only)"
    p.add_argument("--smooth", action=argparse.BooleanOptionalAction, help=text)


def predict(p: Parser) -> None:
    p.add_argument("--model", metavar="NAME", help=f"{MODELS}; learnt now, unless it is grow's (the default)")
    p.add_argument("--over-time", action="store_true", help="a row for every 40 ms, from lstm or end-to-end")


def grow(p: Parser) -> None:
    attributes(p)
    answers("the corpus's total of answers, over all attributes")(p)
    p.add_argument(
        "--target", type=float, metavar="SHARE", help="stop asking once this share of labels should be right"
    )
    p.add_argument(
        "--strategy", choices=["coverage", "margin", "random"], help="how to choose questions (default: coverage)"
    )
    p.add_argument(
        "--self-training",
        action=argparse.BooleanOptionalAction,
        help="let unlabelled clips teach, where that helps (default: yes)",
    )
    p.add_argument("--model", metavar="NAME", help=f"what labels: gp (the default), {MODELS}")
    smooth(p)
    seed(p)


def audio(p: Parser) -> None:
    p.add_argument("--no-audio", dest="audio", action="store_false", help="leave the audio out")


def export(p: Parser) -> None:
    p.add_argument("out", metavar="OUT", help="a new folder, or an earlier export")
    p.add_argument("--format", metavar="NAME", help="parquet (the default), csv, arff, lhotse or audformat")
    sets("add this set's features as columns")(p)
    audio(p)
    p.add_argument(
        "--metadata", action="append", metavar="FIELD", help="add this field of the sources; can be repeated"
    )
    text = "what a row is; a recording or speaker has pause statistics, and no audio (default: clip)"
    p.add_argument("--per", choices=["clip", "recording", "speaker"], type=str.lower, help=text)
    p.add_argument("--anonymous", action="store_true", help="no audio, paths, text or credits, and pseudonyms for ids")
    p.add_argument("--human-test", action="store_true", help="keep in the test split only labels that people gave")
    p.add_argument("--certified", action="store_true", help="leave empty the model labels that no certificate covers")
    only = p.add_argument_group("filters; with any of the first three, a clip that is left with no label goes")
    text = "export this attribute; as NAME=CLASS,CLASS, only clips of those classes; can be repeated"
    only.add_argument("--attribute", dest="attributes", action="append", metavar="NAME", help=text)
    only.add_argument("--min-confidence", type=float, metavar="P", help="leave empty the labels that are less sure")
    text = "keep only labels of this origin: human, imported, speaker, metadata or model; can be repeated"
    only.add_argument("--origin", dest="origins", action="append", metavar="NAME", help=text)
    text = "keep only clips with this licence, or with an `open` or `noncommercial` one; can be repeated"
    only.add_argument("--licence", "--license", dest="licences", action="append", metavar="NAME", help=text)
    only.add_argument("--min-snr", type=float, metavar="DB", help="leave out clips with less signal over their noise")
    only.add_argument("--max-clipping", type=float, metavar="SHARE", help="leave out clips with more samples clipped")
    only.add_argument("--min-bandwidth", type=float, metavar="HZ", help="leave out clips whose sound ends lower")
    only.add_argument("--max-altered", type=float, metavar="P", help="leave out clips that `screen` scores higher")
    only.add_argument("--one-speaker", action="store_true", help="leave out clips that hold several voices")


def annotate(p: Parser) -> None:
    attributes(p)
    p.add_argument("--budget", type=count, metavar="N", help="the corpus's total of answers (default: grow's)")
    p.add_argument("--confidence", type=float, metavar="P", help="ask another rater while under this (default: 0.65)")
    p.add_argument("--least-trust", type=float, metavar="P", help="ask no more of a rater under this (default: 0.4)")
    p.add_argument("--listening-test", type=positive, metavar="N", help="play the same N clips to all, and label none")
    p.add_argument("--host", help="the address to listen on; any but loopback needs a token (default: 127.0.0.1)")
    p.add_argument("--port", type=count, metavar="N", help="default: 8765, or a free one")
    p.add_argument("--certificate", metavar="FILE", help="serve HTTPS with this PEM file's certificate and key")


def questions(p: Parser) -> None:
    where = p.add_mutually_exclusive_group()
    csv(where)  # type: ignore[arg-type]
    where.add_argument("--label-studio", metavar="FOLDER", help="write tasks for Label Studio, with their audio")


def discover(p: Parser) -> None:
    sets("listen to this set's features (default: all that are extracted)")(p)
    p.add_argument("--risk", type=float, metavar="P", help="the chance that any term is a false find (default: 0.02)")
    p.add_argument("--no-clusters", dest="clusters", action="store_false", help="propose terms only")
    seed(p)


def engine(p: Parser) -> None:
    group = p.add_argument_group("where the work runs; by default on this machine's cores")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--workers", type=positive, metavar="N", help="start a local Dask cluster of N workers")
    where.add_argument("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    where.add_argument("--cluster", dest="system", choices=SYSTEMS, type=str.lower, help="start workers as batch jobs")
    cluster(group)
    jobs(p, "to keep running (default: 4)")


def cluster(p: Any) -> None:
    text = "give up after so long without a worker (default: 24h for batch jobs, otherwise 10m)"
    p.add_argument("--max-wait", metavar="TIME", help=text)
    p.add_argument("--dashboard", metavar="[HOST:]PORT", help="where it listens (default: 127.0.0.1:8787)")


def jobs(p: Parser, purpose: str) -> None:
    jobs = p.add_argument_group("batch jobs")
    jobs.add_argument("--jobs", type=positive, metavar="N", help=purpose)
    jobs.add_argument("--cores", type=positive, metavar="N", help="of a job, with a worker on each (default: 4)")
    jobs.add_argument("--memory", metavar="SIZE", help="of a job, such as 16GB (default: 2GB a core)")
    jobs.add_argument("--walltime", metavar="TIME", help="of a job, such as 90m or 02:00:00 (default: 1h)")
    jobs.add_argument("--account", metavar="NAME", help="or project, to charge")
    jobs.add_argument("--partition", "--queue", metavar="NAME")
    text = "one more line for the batch system, as in --directive=--qos=long; can be repeated"
    jobs.add_argument("--directive", dest="directives", action="append", metavar="TEXT", help=text)
    jobs.add_argument("--interface", metavar="NAME", help="the network between nodes, such as ib0")
    jobs.add_argument("--no-tls", dest="tls", action="store_false", help="let anyone on that network join or command")
    jobs.add_argument("--job-folder", metavar="FOLDER", help="for logs and keys, on a shared disk (default: the cache)")


def submit(p: Parser) -> None:
    p.add_argument("--cluster", dest="system", choices=SYSTEMS, type=str.lower, help="default: slurm")
    p.add_argument("--print", action="store_true", help="print the script, and submit nothing")
    p.add_argument("--rounds", type=positive, metavar="N", help="wall times that the run may take (default: 20)")
    p.add_argument("--driver-memory", metavar="SIZE", help="with --jobs, of the job that drives them (default: 8GB)")
    jobs(p, "of workers, which the submitted job starts (default: it does all the work itself)")


def threads(p: Parser) -> None:
    p.add_argument("--threads", "--workers", type=positive, metavar="N", help="by default one a core")


def json(p: Parser) -> None:
    p.add_argument("--json", action="store_true", help="print JSON")


def out(text: str, **options: Any) -> Callable[[Parser], Any]:
    return lambda p: p.add_argument("-o", "--out", metavar="OUT", help=text, **options)


def features(p: Parser) -> None:
    p.add_argument("--set", metavar="NAME", help=f"{SETS} (default: egemaps)")
    p.add_argument(
        "--level", choices=["functionals", "lld", "deltas"], help="a row an input (default), or a row every 10 ms"
    )
    windows(p)
    p.add_argument("--corpus", metavar="CORPUS", help="whose codebook `bags` uses, and whose encoder `whisper`")
    encoder(p)


def windows(p: Parser) -> None:
    p.add_argument("--window", type=float, metavar="SECONDS", help="a row for each sliding window of this length")
    p.add_argument("--step", type=float, metavar="SECONDS", help="between windows (default: their length)")


def plot(p: Parser) -> None:
    p.add_argument("audio", metavar="FILE")
    text = "a descriptor such as F0, loudness or F1frequency; can be repeated (default: pitch, formants and loudness)"
    p.add_argument("--contour", dest="contours", action="append", metavar="NAME", help=text)
    for side in ("start", "end"):
        p.add_argument(f"--{side}", type=float, metavar="SECONDS")


def certify(p: Parser) -> None:
    p.add_argument("--attribute", required=True, metavar="NAME")
    p.add_argument(
        "--precision", required=True, type=float, metavar="P", help="the share that must be right, such as 0.9"
    )
    answers("this model's total of audit answers")(p)


def evaluate(p: Parser) -> None:
    attributes(p)
    sets("join these sets' features (default: whisper, or else the widest extracted)")(p)
    p.add_argument(
        "--model", action="append", metavar="NAME", help=f"gp, {MODELS} (default: svm); several make a table"
    )
    p.add_argument("--table", action="store_true", help="try each model on each set (default: all on all)")
    p.add_argument("--labels", type=positive, metavar="N", help="learn from only so many labelled clips")
    smooth(p)
    seed(p)


def table(p: Parser) -> None:
    p.add_argument(
        "table", metavar="TABLE", help="keyed by file or by speaker; or by clip_id, for answers; or Label Studio's JSON"
    )
    p.add_argument("--rater", metavar="NAME", help="the rows are this person's answers")


def problems(p: Parser) -> None:
    p.add_argument("--problems", action="store_true", help="list every item that failed or was skipped")


def forget(p: Parser) -> None:
    p.add_argument("--speaker", dest="speakers", action="append", metavar="ID", help="as the export has it")
    text = "its id, a clip's id, its path or its URL"
    p.add_argument("--recording", dest="recordings", action="append", metavar="NAME", help=text)
    p.add_argument("--source", dest="sources", action="append", metavar="NAME", help="its name or its location")
    p.add_argument("--dry-run", action="store_true", help="count what would go, and change nothing")


def demo(p: Parser) -> None:
    p.add_argument("corpus", metavar="CORPUS", nargs="?", default="demo-corpus", help="default: demo-corpus")


csv = out("a .csv file (default: standard output)")
