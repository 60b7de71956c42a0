"""Whether the clips that a run has taken in differ from those before: in sound, in quality, or in their labels."""

import datetime
import logging
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import counted, listed
from ..corpus.places import Places
from ..corpus.store import Location
from ..learning.drift import shifts
from .compacting import compact
from .evidence import Evidence, groups_of
from .sets import feature_names, features_table, narrowest_set

log = logging.getLogger(__name__)

_EACH = 1000  # old clips, and new ones
_MOST_FEATURES, _MOST_CLASSES, _KEPT = 100, 10, 20


@dataclass(frozen=True)
class Drift:
    """`found` gives, for each measure that has shifted, its mean before and now; the largest shift comes first.

    It is not `testable` if the clips have too few speakers or recordings for any shift to stand out.
    """

    date: str
    clips: int
    testable: bool
    found: dict[str, list[float]]

    def __str__(self) -> str:
        new = counted(self.clips, "new clip")
        if not self.testable:
            return f"{new}; their voices are too few to test for drift, so they wait for more"
        if not self.found:
            return f"No drift in {new}"
        changes = (f"{name} {before:.3g} to {now:.3g}" for name, (before, now) in self.found.items())
        return f"Drift in {new}: {listed(changes, 6)}"


def drifts_of(corpus: Corpus) -> list[Drift]:
    """What the last runs that took in something found, oldest first."""
    return [Drift(**corpus.store.read_header(shard)["drift"]) for shard in corpus.log.shards("drifts")]


def check_drift(corpus: Location) -> Drift | None:
    """Of the recordings that no check has seen. None if there are none, or no others."""
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        catalogue.offer_table("seen", "seen", schemas.SEEN)
        new = catalogue.query("SELECT recording_id NOT IN (FROM seen) FROM clips ORDER BY number")[0].to_numpy()
        if not new.any() or not (name := narrowest_set(opened)):
            return None
        if (drift := None if new.all() else _drift(catalogue, name, new)) and not drift.testable:
            return drift
        unseen = catalogue.query("SELECT recording_id FROM clips EXCEPT FROM seen")
        added = opened.store.write_shard("seen", schemas.SEEN, unseen)
        added += opened.store.write_header("drifts", {"drift": asdict(drift)}) if drift else []
        opened.log.commit(added, opened.log.shards("drifts")[: 1 - _KEPT])
        compact(opened, ["seen"], None)
    if drift and drift.found:
        log.warning("The new clips differ from the earlier ones, so labels may be less sure than they say. Audit some.")
    return drift


def _drift(catalogue: Catalogue, name: str, new: np.ndarray) -> Drift:
    corpus, rng = catalogue.corpus, np.random.default_rng(0)
    clips = np.sort(np.concatenate([rng.permutation(np.flatnonzero(side))[:_EACH] for side in (new, ~new)]))
    catalogue.offer("drawn", pa.table({"number": clips}))
    table = catalogue.query(f"""
        SELECT snr, clipping, bandwidth, ("end" - start) / {RATE} AS seconds, altered FROM clips
        LEFT JOIN screened USING (clip_id) SEMI JOIN drawn USING (number) ORDER BY number""").to_pandas()
    for attribute in corpus.settings.attributes:
        labels = Evidence(catalogue, attribute).grown().labels.take(clips)
        table[f"the confidence of {attribute.name}"] = np.where(labels.weak, labels.confidence, np.nan)
        if attribute.kind == "number":
            table[attribute.name] = pd.Series(labels.values).astype(float)
        for value in pd.Series(labels.values).value_counts().index[: _MOST_CLASSES * (attribute.kind == "class")]:
            table[f"the share of {attribute.name} {value}"] = np.where(
                pd.isna(labels.values), np.nan, labels.values == value
            )
    plain, names = table.shape[1], feature_names(corpus, name)
    features = Places.of(catalogue, features_table(corpus, name)).take(clips).read(corpus.store, len(names))
    some = pd.DataFrame(features, columns=names).iloc[:, :: -(-len(names) // _MOST_FEATURES)]
    table = pd.concat([table, some], axis=1)
    values, fresh = table.to_numpy(float), new[clips]
    found, testable = shifts(values, fresh, groups_of(catalogue, "speaker_key", "recording_id")[clips])
    order = np.lexsort([-np.abs(found), np.arange(len(found)) >= plain])
    means = {
        table.columns[i]: [float(np.nanmean(values[side, i])) for side in (~fresh, fresh)] for i in order if found[i]
    }
    return Drift(datetime.date.today().isoformat(), int(new.sum()), testable, means)
