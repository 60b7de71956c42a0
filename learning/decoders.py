"""The decoders by name, and their stored form."""

import os

import numpy as np

from ..corpus.errors import VoxmineError, unknown
from ..corpus.records import read_record, write_record
from ..corpus.settings import model_name
from .classic import KNN, Bayes, Forest, Gaussians, Neighbours, Prepared, Trees
from .columns import Column
from .decoder import Decoder, Fitted, Head, Heads
from .gate import Gate
from .markov import HMM, ClassModels, LeftRight, Mixtures, WordShares
from .networks import LSTM, MLP, EndToEnd, Network
from .routing import Routed
from .space import Scale
from .svm import SVM, Margins

DECODERS: dict[str, type[Decoder]] = {
    "svm": SVM,
    "knn": KNN,
    "bayes": Bayes,
    "forest": Forest,
    "mlp": MLP,
    "hmm": HMM,
    "lstm": LSTM,
    "end-to-end": EndToEnd,
}
RECORDS = (
    *(Heads, Head, Prepared, Scale, Margins, Neighbours, Gaussians, Trees),
    *(ClassModels, LeftRight, Mixtures, WordShares, Network, Routed, Gate),
)  # that a fitted one is made of


def decoder_for(text: str, seed: int = 0) -> Decoder:
    """From a name, perhaps with parameters, as in `svm:kernel=gaussian,select=0.1`."""
    name, _, rest = model_name(text).partition(":")
    if name not in DECODERS:
        raise unknown("model", name, DECODERS)
    pairs = [pair.partition("=") for pair in rest.split(",") if pair]
    if any(not equals or key == "numeric" for key, equals, _ in pairs):
        raise VoxmineError(f"The model {text!r} cannot be read. Write it as in svm:kernel=gaussian,select=0.1.")
    return DECODERS[name](**DECODERS[name].checked({"seed": seed} | {key: value for key, _, value in pairs}))


def save_decoder(decoder: Decoder, path: str | os.PathLike[str]) -> None:
    names = [name for name, kind in DECODERS.items() if type(decoder) is kind]
    columns = [(None if c.classes is None else c.classes.tolist(), c.mean, c.deviation) for c in decoder.columns_]
    header = {"decoder": names, "parameters": decoder.get_params(), "columns": columns, "names": decoder.names_}
    try:
        write_record(path, decoder.fitted_, header | {"shape": decoder.shape_, "inputs": decoder.inputs_})
    except TypeError:
        raise VoxmineError("Only classes and names that are text or numbers can be saved. Rename them.") from None


def load_decoder(path: str | os.PathLike[str]) -> Decoder:
    """What `Decoder.save` wrote. Nothing in the file is run."""

    def build(fitted: Fitted, header: dict) -> Decoder:
        decoder = DECODERS[header["decoder"][0]](**header["parameters"])
        columns = [Column(np.empty(0), None if c is None else np.array(c), *scale) for c, *scale in header["columns"]]
        decoder.fitted_, decoder.columns_ = fitted, columns
        decoder.names_, decoder.inputs_, decoder.shape_ = header["names"], header["inputs"], tuple(header["shape"])
        return decoder

    return read_record(path, RECORDS, build, "a decoder of voxmine's. Make one with its `save`")
