"""The options of audio words and their bags."""

import argparse

from .options import Parser, count, positive, seed

_SWITCH = argparse.BooleanOptionalAction


def bagging(p: Parser) -> None:
    words = p.add_argument_group("audio words")
    words.add_argument("--size", type=positive, metavar="N", help="words, of all groups together (default: 1000)")
    methods = ["kmeans", "em", "random", "kmeans++", "equidistant"]
    words.add_argument("--method", choices=methods, type=str.lower, help="how they are found (default: kmeans)")
    text = "of each descriptor: to its deviation (the default), to -1 to 1, or not at all"
    words.add_argument("--scaling", choices=["standard", "range", "none"], type=str.lower, help=text)
    words.add_argument("--per-class", metavar="ATTRIBUTE", help="learn words for each of its classes; '' for no")
    text = "groups of neighbouring descriptors, each with words of its own (default: 4)"
    words.add_argument("--split", type=positive, metavar="N", help=text)
    text = (
        "a group instead: parts of descriptors' names, as in F0,jitter; repeatable; the rest are one more; '' for none"
    )
    words.add_argument("--group", dest="groups", action=_Groups, metavar="NAMES", help=text)
    text = "a word stands for the functionals of so many frames, or with 1 for a frame (default: 16)"
    words.add_argument("--word-frames", type=positive, metavar="N", help=text)
    words.add_argument("--states", type=positive, metavar="N", help="above 1, words are warped in time (default: 1)")
    words.add_argument("--merge-to", type=count, metavar="N", help="merge similar words until so many are left")
    words.add_argument("--stop-words", type=count, metavar="N", help="leave out so many of the commonest")
    bags = p.add_argument_group("bags")
    bags.add_argument("--assignments", type=positive, metavar="N", help="the nearest words that count (default: 5)")
    bags.add_argument("--soft", action=_SWITCH, help="weight them by their distance (default: yes)")
    bags.add_argument("--ngrams", type=positive, metavar="N", help="count sequences of up to N words (default: 1)")
    bags.add_argument("--log", action=_SWITCH, help="take ln(1 + count) (default: yes)")
    bags.add_argument("--idf", action=_SWITCH, help="weight by inverse document frequency (default: no)")
    text = "divide by the bag's sum, its Euclidean length or the number of frames (default: none)"
    bags.add_argument("--norm", choices=["none", "l1", "l2", "frames"], type=str.lower, help=text)
    bags.add_argument("--text", action=_SWITCH, help="count each clip's text too (default: no)")
    bags.add_argument(
        "--text-size", type=positive, metavar="N", help="terms of words, and of characters (default: 1000)"
    )
    bags.add_argument("--text-ngrams", type=count, metavar="N", help="sequences of up to N words (default: 1)")
    bags.add_argument("--character-ngrams", type=count, metavar="N", help="sequences of N characters (default: 3)")


class _Groups(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, text: object, option: object = None) -> None:
        namespace.groups = [*getattr(namespace, "groups", []), text] if text else []


def codebook(p: Parser) -> None:
    text = "whose descriptors to use (default: the first extracted)"
    p.add_argument("--set", dest="descriptors_of", metavar="NAME", help=text)
    p.add_argument("--update", action="store_true", help="let the words go on learning, from the corpus as it is now")
    seed(p)
    bagging(p)


def bags(p: Parser) -> None:
    p.add_argument("sources", metavar="TABLE", nargs="+", help="a row for each frame: CSV, ARFF, Parquet or XLSX")
    p.add_argument("--save", metavar="FILE", help="write the codebook here")
    p.add_argument("--codebook", metavar="FILE", help="use this codebook, and learn none")
    p.add_argument("--update", action="store_true", help="let that codebook go on learning, from these tables")
    seed(p)
    bagging(p)
