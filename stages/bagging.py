"""`codebook`: learn audio words from the stored descriptors, and give every clip its bag of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError
from ..corpus.places import Places
from ..corpus.settings import Bagging, changed
from ..corpus.store import Location
from ..corpus.texts import make_texts
from ..features.codebooks import Draw, Sample, continued, documents_of, learn
from .counting import load_codebook, make_bags, texts_have_changed
from .engine import Engine
from .sampling import surveying
from .sets import BAGS, codebook_source, codebook_table, measured_sets, names_of, require_sets

_OUTGROWN = 4  # a codebook from a small sample is trained again once the corpus offers this many times more
_GROWN = 2  # and its words go on learning whenever the clips have become so many times more
_TEXTS = 20_000  # that a vocabulary is drawn from


@dataclass(frozen=True)
class Bagged:
    """`words` are a bag's columns: audio words, their n-grams, and the terms of texts."""

    words: int
    trained: bool
    new_bags: int

    def __str__(self) -> str:
        return f"{self.words:,} words{', trained now' if self.trained else ''}; {self.new_bags:,} bags made now"


def codebook(
    corpus: Location,
    *,
    descriptors_of: str | None = None,
    update: bool = False,
    engine: Engine | None = None,
    **options: Any,
) -> Bagged:
    """Train the codebook if there is none for these settings, and make the bags that are missing.

    `options` are the fields of `Bagging`; one that is left out keeps its recorded value. With `update`, the words
    that there are go on learning, from the corpus as it is now. They do so unasked whenever it has doubled.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        source = require_sets(opened, [descriptors_of])[0] if descriptors_of else None
        if source and source not in measured_sets(opened):
            raise VoxmineError(f"The set {source} has no frames to make words of. Name one such as egemaps.")
        before = opened.settings.codebook
        opened.record(codebook=changed(before, set=source, **options))
        try:
            descriptors = _descriptors_table(opened)
            places = Places.of(catalogue, descriptors)
            if opened.settings.codebook.text:
                make_texts(catalogue)
            trained = _train_if_needed(catalogue, places, names_of(opened, descriptors), update, engine)
        except VoxmineError:
            opened.record(codebook=before)
            raise
        shard = opened.log.shards(codebook_table(opened))[0]
        words = len(load_codebook(opened.store, shard).names)
        return Bagged(words, trained, make_bags(catalogue, places, shard, engine))


def _descriptors_table(corpus: Corpus) -> str:
    table = f"descriptors/{codebook_source(corpus).key}"
    if not corpus.log.shards(table):
        raise VoxmineError(
            f"{corpus} has no stored descriptors. Run `voxmine extract CORPUS --set egemaps --descriptors` first."
        )
    return table


def _train_if_needed(
    catalogue: Catalogue, places: Places, descriptors: Sequence[str], update: bool, engine: Engine | None
) -> bool:
    corpus, store = catalogue.corpus, catalogue.corpus.store
    settings = Bagging(**{name: getattr(corpus.settings.codebook, name) for name in Bagging.__struct_fields__})
    # Clip ids are hashes, so their order is a random one that does not depend on how the shards fell.
    listed = catalogue.query('SELECT number, ("end" - start) * 100 // ? AS n FROM clips ORDER BY clip_id', RATE)
    clips, frames = (column.to_numpy()[places.present[listed["number"].to_numpy()]] for column in listed.columns)
    classes = _classes(catalogue, settings.per_class, clips) if settings.per_class else {"": slice(None)}
    draws = {name: Draw.of(clips[rows], frames[rows], settings) for name, rows in classes.items()}
    sql = f"SELECT text FROM texts SEMI JOIN clips USING (clip_id) WHERE text <> '' ORDER BY clip_id LIMIT {_TEXTS}"
    texts = [text for (text,) in catalogue.rows(sql)] if settings.text else []
    facts: dict[str, Any] = {
        "sizes": [sum(draw.units for draw in draws.values()), len(texts)],
        "classes": list(classes),
        "count": len(clips),
        "clips": schemas.digest(len(clips), int(frames.sum())),
    }
    earlier = next(iter(corpus.log.shards(codebook_table(corpus))), None)
    old = store.read_header(earlier) if earlier else {}
    retold = settings.text and texts_have_changed(catalogue)
    fitting = (
        old.get("classes") == facts["classes"]
        and np.all(np.multiply(old["sizes"], _OUTGROWN) >= facts["sizes"])
        and not retold
    )
    moving = not settings.per_class and settings.method in ("kmeans", "em")
    due = fitting and moving and len(clips) >= _GROWN * old["count"]
    updating = earlier and (due or (update and (old["clips"] != facts["clips"] or not fitting)))
    if (fitting and not updating) or (earlier and corpus.settings.grow.hold and not (update or retold)):
        return False
    with surveying(corpus, places, settings, engine) as surveyor:
        parts = {name: surveyor.drawn(draw) for name, draw in draws.items()}
        sample = Sample(surveyor, parts, list(map(surveyor.whole, documents_of(clips, settings))), texts)
        book = (
            continued(load_codebook(store, earlier), surveyor, parts.get("", []), kept=False)
            if earlier and updating
            else learn(sample, descriptors, settings)
        )
    stale = [shard for shard in corpus.log.shards("features") if shard.startswith(f"tables/features/{BAGS}-")]
    corpus.log.commit(store.write_record(codebook_table(corpus), book, facts), corpus.log.shards("codebooks") + stale)
    return True


def _classes(catalogue: Catalogue, name: str, clips: np.ndarray) -> dict[str, Any]:
    """Which of `clips` have each trusted label, in the train split: so an export's test features know no test label."""
    from ..corpus.splits import SPLITS, assign_splits
    from .evidence import Evidence, attributes_in_use, declare_all

    attribute: Attribute = declare_all(attributes_in_use(catalogue), [name])[0][0]
    if attribute.kind != "class":
        raise VoxmineError(f"{attribute.name} has no classes to make words for. Name an attribute that has.")
    labels = Evidence(catalogue, attribute).labels().values[clips]
    labels[assign_splits(catalogue)[clips] != SPLITS.index("train")] = None
    if len(names := sorted(set(labels.tolist()) - {None})) < 2:
        raise VoxmineError(f"Words per class need trusted labels of two classes of {attribute.name}. Import some.")
    return {value: labels == value for value in names}
