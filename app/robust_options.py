"""The options for real-life audio, and of the commands that improve a corpus."""

import argparse

from .options import Parser, attributes, positive, seed


def cutting(p: Parser) -> None:
    text = "the chance of speech, from 0.05 to 0.95, above which audio is cut out as speech (default: 0.5)"
    p.add_argument("--speech-threshold", type=float, metavar="P", help=text)
    p.add_argument("--longest", type=float, metavar="S", help="of a clip that is cut, from 2 to 20 (the default)")
    text = (
        "none (the default), denoise or separate, before measuring; or four of them by level of noise, as `tune` sets"
    )
    p.add_argument("--enhance", metavar="METHOD", help=text)


def augment(p: Parser) -> None:
    text = "also learn from degraded copies of the labelled clips (default: no)"
    p.add_argument("--augment", action=argparse.BooleanOptionalAction, help=text)
    p.add_argument(
        "--augment-noise", metavar="FOLDER", help="the noise of those copies; '' for synthetic (the default)"
    )


def grow(p: Parser) -> None:
    augment(p)
    text = "keep the models as they are, and only label new clips with them (default: no, but yes after a rollback)"
    p.add_argument("--hold", action=argparse.BooleanOptionalAction, help=text)


def degrade(p: Parser) -> None:
    text = "test on degraded clips: noise:DB, reverb:SECONDS, codec:KBIT, mp3:KBIT, telephone or pitch:SEMITONES; "
    p.add_argument("--degrade", action="append", metavar="KIND:LEVEL", help=text + "repeatable, or as in noise:20,10,0")
    p.add_argument("--noise", metavar="FOLDER", help="recordings of the tests' noise (default: synthetic)")
    augment(p)


def tune(p: Parser) -> None:
    attributes(p)
    p.add_argument("--dry-run", action="store_true", help="say what is best, and leave the settings as they are")
    seed(p)


def evolve(p: Parser) -> None:
    tune(p)
    p.add_argument(
        "--time", dest="time_budget", metavar="TIME", help="for this search, such as 90s or 2h (default: 10m)"
    )


def screen(p: Parser) -> None:
    p.add_argument("--again", action="store_true", help="learn anew from the corpus as it is now")


def rollback(p: Parser) -> None:
    p.add_argument("--to", type=positive, metavar="N", help="a version from `models history` (default: the last one)")
