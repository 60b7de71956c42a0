"""Degraded copies of labelled clips, placed in the space of `grow`'s own model."""

import numpy as np

from ..corpus.catalogue import Catalogue
from ..corpus.settings import Grow
from ..learning.labeller import Space
from ..learning.space import Points
from .conditions import Noises, training_copies
from .copying import Copies, measure_copies
from .engine import Engine
from .pooling import Layout, read_sets, views_of
from .sets import features_table


def copied_points(
    catalogue: Catalogue, layout: Layout, space: Space, clips: np.ndarray, settings: Grow, engine: Engine | None
) -> tuple[Points, np.ndarray] | None:
    """With the number of the clip that each is a copy of. `clips` are in order; one whose audio has gone has none."""
    if not len(clips):
        return None
    conditions = training_copies(len(clips), Noises.at(settings.augment_noise), settings.seed)
    measure_copies(catalogue, copies := Copies("grow", dict.fromkeys(conditions, clips), layout.sets), engine)
    views, points, owners = views_of(layout, space.scales, clips, clips[:0], engine), [], []
    for condition in conditions:
        places = [copies.places(catalogue, condition, features_table(layout.corpus, name)) for name in layout.sets]
        if len(rows := np.flatnonzero(np.all([each.present[clips] for each in places], axis=0))):
            features = read_sets(layout.store, [each.take(clips[rows]) for each in places], layout.widths)
            points.append(views.take(rows).moved_to(space.scales, features).clips(space))
            owners.append(clips[rows])
    return (Points.joined(points), np.concatenate(owners)) if points else None
