"""What a decoder learns from, as workers read it from a corpus: features, frames, audio words or audio."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import RATE, Span
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.extras import require_extra
from ..corpus.places import Places
from ..corpus.settings import OWN_MODEL, Extract, model_name
from ..corpus.spool import Spool
from ..corpus.store import Store
from ..learning.decoder import SHORTEST, Decoder
from ..learning.decoders import decoder_for
from ..learning.markov import HMM
from ..learning.standin import GaussianProcess
from .conditions import Condition
from .copying import Copies
from .counting import load_codebook
from .pooling import read_sets
from .problems import changed_since
from .sets import BAGS, WHISPER, SetSpec, codebook_source, codebook_table, feature_names, features_table
from .visiting import Visit, spans_of, visits_of

MINUTE = 60 * RATE  # of a clip, that the decoders of frames and audio hear
UNUSABLE = (
    "A clip cannot be decoded if it is too short, or if its audio or its descriptors are missing. "
    "Put those back, or choose a model on features, such as svm."
)
Reader = Callable[[], contextlib.AbstractContextManager[Any]]  # on a worker, gives a decoder's X


@dataclass(frozen=True)
class Candidate:
    """A `model`, as the user wrote it, on some `sets`. With `smooth`, labels are smoothed along a recording."""

    model: str
    decoder: Decoder
    sets: tuple[str, ...]
    smooth: bool

    @classmethod
    def of(cls, model: str, sets: Sequence[str], seed: int, smooth: bool | None) -> "Candidate":
        """A decoder of frames takes the first of `sets` that it can, and that of audio none."""
        decoder = model_for(model, seed)
        if not (fitting := [name for name in sets if suits(decoder, name)]) and decoder.takes != "audio":
            raise VoxmineError(
                f"The model {model} needs frames, which {sets[0]} does not give it. Use a set such as egemaps."
            )
        smooth = isinstance(decoder, HMM) if smooth is None else smooth
        require_extra(
            "decoders", f"The model {model} and its options", *dict.fromkeys([*decoder.needs, *HMM.needs * smooth])
        )
        return cls(model_name(model), decoder, tuple(fitting[: 1 if decoder.takes == "frames" else None]), smooth)

    def cost(self, clips: int) -> float:
        """A guess at the seconds that it takes one core to learn."""
        steps = getattr(self.decoder, "steps", 0) + getattr(self.decoder, "pretrain", 0)
        return float(clips * 3e-3 + steps * {"clips": 0.005, "frames": 0.03, "audio": 0.08}[self.decoder.takes])


def model_for(text: str, seed: int) -> Decoder:
    return GaussianProcess(seed=seed) if model_name(text) == OWN_MODEL else decoder_for(text, seed)


def suits(decoder: Decoder, name: str) -> bool:
    if decoder.takes == "frames":
        return name != WHISPER and (name != BAGS or isinstance(decoder, HMM))
    return decoder.takes == "clips"


def has_frames(corpus: Corpus, name: str) -> bool:
    return name != WHISPER and bool(corpus.log.shards(f"descriptors/{frames_source(corpus, name)[0].key}"))


def frames_source(corpus: Corpus, name: str) -> tuple[SetSpec, str | None]:
    """The set whose descriptors are the frames, and the shard of the codebook that turns them into words, if any."""
    if name == BAGS:
        return codebook_source(corpus), corpus.log.shards(codebook_table(corpus))[0]
    return SetSpec.of(corpus, name), None


class Feed:
    """On the driver: makes the `Reader` of any clips. Workers must see the paths in `needs`.

    It gives them as they are, or `under` a condition for which the copies are measured.
    """

    def __init__(
        self, catalogue: Catalogue, candidate: Candidate, under: tuple[Copies, Condition] | None = None
    ) -> None:
        self.catalogue, self.takes, corpus = catalogue, candidate.decoder.takes, catalogue.corpus
        self.decoder, self.condition = candidate.decoder, under[1] if under else Condition()
        self.needs = catalogue.some_files("entries") + self.condition.needs if self.takes == "audio" else []
        tables = [features_table(corpus, name) for name in candidate.sets]
        if self.takes == "frames":
            spec, self.book = frames_source(corpus, candidate.sets[0])
            tables = [f"descriptors/{spec.key}"]
            if not has_frames(corpus, candidate.sets[0]):
                raise VoxmineError(
                    f"The model {candidate.model} needs frames. Run `voxmine extract CORPUS --descriptors`."
                )
        self.places = [Places.of(catalogue, under[0].table(under[1], table) if under else table) for table in tables]
        self.widths = [len(feature_names(corpus, name)) for name in candidate.sets]

    @property
    def state(self) -> list[int]:
        """Changes when input that was missing is there again."""
        lost = changed_since(self.catalogue) if self.takes == "audio" else ()
        gone = self.catalogue.rows("SELECT count(*) FROM entries WHERE gone")[0][0] if self.takes == "audio" else 0
        return [gone + len(lost), *(int(np.count_nonzero(~places.present)) for places in self.places)]

    def reader(self, clips: np.ndarray) -> Reader:
        corpus, places = self.catalogue.corpus, [each.take(clips) for each in self.places]
        if self.takes == "clips":
            return functools.partial(features_for, self.decoder, corpus.store, places, self.widths)
        if self.takes == "frames":
            return functools.partial(frames_in, corpus.store, places[0], self.book)
        self.catalogue.offer("fed", pa.table({"number": clips, "place": np.arange(len(clips))}))
        ids = [
            id_ for (id_,) in self.catalogue.rows("SELECT clip_id FROM fed JOIN clips USING (number) ORDER BY place")
        ]
        visits = list(visits_of(self.catalogue, "(FROM clips SEMI JOIN fed USING (number))"))
        return functools.partial(_audio, visits, ids, corpus.settings.extract, self.condition)


@dataclass(frozen=True)
class _Spooled(Sequence[np.ndarray]):
    """Clips that were streamed once from their shards. Beyond 32 MB they lie in a temporary file, not in memory."""

    spool: Spool
    spans: np.ndarray
    shape: tuple[int, ...]
    kind: type

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: Any) -> Any:
        return self.spool[slice(*self.spans[index].tolist())].reshape(-1, *self.shape).astype(self.kind, copy=False)


@contextlib.contextmanager
def _spooled(count: int, clips: Iterable[tuple[int, np.ndarray]], kind: type = np.float32) -> Iterator[_Spooled]:
    """A clip that is not among `clips`, which come with their places, is empty."""
    spans, shape = np.zeros((count, 2), int), tuple[int, ...]()
    with Spool() as spool:
        for place, clip in clips:
            spans[place], shape = (len(spool), len(spool) + clip.size), clip.shape[1:]
            spool.append(clip)
        yield _Spooled(spool, spans, shape, kind)


def features_for(
    decoder: Decoder, store: Store, places: Sequence[Places], widths: Sequence[int]
) -> contextlib.nullcontext:
    return contextlib.nullcontext(arranged(decoder, read_sets(store, places, widths)))


def arranged(decoder: Decoder, sets: Iterable[np.ndarray]) -> Any:
    """Only `grow`'s own model keeps the sets apart."""
    return list(sets) if isinstance(decoder, GaussianProcess) else np.hstack(list(sets))


def frames_in(store: Store, places: Places, book: str | None) -> contextlib.AbstractContextManager:
    observed = load_codebook(store, book).sequence if book else np.asarray
    clips = (
        (place, observed(schemas.matrix(cell.values)))
        for some, cells in places.rows(store, "frames")
        for place, cell in zip(some, cells, strict=True)
    )
    return _spooled(len(places.row), clips, int if book else np.float32)


def _audio(
    visits: Sequence[Visit], ids: Sequence[str], settings: Extract, condition: Condition
) -> contextlib.AbstractContextManager:
    def clips() -> Iterator[tuple[int, np.ndarray]]:
        places, heard = {clip: place for place, clip in enumerate(ids)}, list[tuple[str, str]]()
        for whole in spans_of(visits, settings.channel, heard, []):
            with condition.heard(heard[-1][0], Span(whole, 0, min(len(whole), MINUTE)), settings.enhance) as span:
                yield places[heard[-1][0]], span[:]

    return _spooled(len(ids), clips())


def usable(decoder_takes: str, X: Any) -> np.ndarray:
    """Which clips can be decoded: not those that are too short, have no feature at all, or whose audio has gone."""
    if isinstance(X, _Spooled):
        return np.asarray(np.diff(X.spans)[:, 0] >= SHORTEST[decoder_takes] * np.prod(X.shape))
    return ~np.all([np.isnan(each).all(axis=1) for each in (X if isinstance(X, list) else [X])], axis=0)
