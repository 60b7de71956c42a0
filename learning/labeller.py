"""All that is needed to label new features with one attribute."""

from dataclasses import dataclass

from .blending import Blend
from .gate import Gate
from .hearsay import Hearsay
from .model import Calibration, Expansion, Model
from .outcomes import Outcomes
from .process import Kernel
from .space import Basis, Points, Scale
from .targets import Classes, Numbers, Tags, Target


@dataclass(frozen=True)
class Space:
    """A scale for each set, and a basis for each view."""

    scales: tuple[Scale, ...]
    bases: tuple[Basis, ...]


@dataclass(frozen=True)
class Labeller:
    """`together` needs several clips of a speaker, and is None if the corpus has none; `alone` takes any clip."""

    space: Space
    together: Model | Blend | None
    alone: Model | Blend

    @property
    def target(self) -> Target:
        return self.alone.target


RECORDS = (
    *(Basis, Points, Scale, Space, Classes, Numbers, Tags),
    *(Calibration, Expansion, Gate, Kernel, Model, Blend, Hearsay, Outcomes, Labeller),
)  # that a stored one is made of
