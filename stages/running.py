"""`run`: every stage in turn."""

import inspect
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.settings import FILE, OWN_MODEL, Bagging, Grow, changed, model_name
from ..corpus.store import Location, Store
from ..corpus.tables import read_table
from ..features.pretrained import DEFAULT_MODEL
from .bagging import Bagged, codebook
from .drifting import Drift, check_drift
from .engine import Engine
from .evidence import attributes_in_use, declare_all
from .exporting import Exported, export
from .extracting import Extracted, extract, fetch_models
from .growing import Growth, grow
from .harvesting import SOURCE_OPTIONS, Harvested, harvest, locate
from .reporting import Reported, report
from .screening import Screened, screen
from .sets import WHISPER, asked_sets, measured_sets

log = logging.getLogger(__name__)

_OPTIONS = {
    "harvest": (*SOURCE_OPTIONS, "retry"),
    "extract": tuple(inspect.signature(extract).parameters.keys() - {"corpus", "bags", "engine"}),
    "codebook": tuple(name for name in Bagging.__struct_fields__ if name != "seed"),
    "grow": tuple(name for name in Grow.__struct_fields__ if name != "sets"),
    "export": ("audio",),
}


@dataclass(frozen=True)
class Run:
    harvested: Harvested
    extracted: Extracted
    bagged: Bagged | None
    screened: Screened | None
    grown: Growth | None
    drift: Drift | None
    exported: Exported
    reported: Reported

    def __str__(self) -> str:
        return "\n".join(str(result) for result in vars(self).values() if result)


def run(corpus: Location, *sources: Location, engine: Engine | None = None, **options: Any) -> Run:
    """Harvest, extract, make the codebook, grow, export to `CORPUS/export` and report. `options` are the stages'.

    Without stored descriptors there is no codebook, and without attributes nothing to grow. Run again,
    it takes in what is new, screens it if the corpus has been screened, and says whether it differs from the rest.
    """
    _check(corpus, options)

    def of(stage: str) -> Mapping[str, Any]:
        return {name: options[name] for name in _OPTIONS[stage] if name in options} | {"engine": engine}

    harvested = harvest(corpus, *sources, **of("harvest"))
    assert isinstance(harvested, Harvested)
    extracted = extract(corpus, bags=False, **of("extract"))
    opened = Corpus(corpus)
    framed = opened.settings.extract.descriptors and measured_sets(opened) and extracted.seconds >= 1
    bagged = codebook(corpus, **of("codebook")) if framed else None
    screened = screen(corpus, engine=engine) if opened.log.shards("screens") else None
    if not (wanted := options.get("attributes") or options.get("oracle") or opened.settings.attributes):
        with Catalogue(opened) as catalogue:
            wanted = attributes_in_use(catalogue)
    grown = grow(corpus, **of("grow")) if wanted and extracted.clips else None
    if not wanted:
        log.info("No labels are grown, since no attribute is named. Name one, as in --attribute emotion.")
    drift = check_drift(corpus)
    exported = export(corpus, f"{opened}/export", sets=asked_sets(opened), **of("export"))
    reported = report(corpus, audio=options.get("audio", True))
    return Run(harvested, extracted, bagged, screened, grown, drift, exported, reported)


def _check(corpus: Location, options: Mapping[str, Any]) -> None:
    """Mistakes in the last stages' options should not wait for hours of extraction to be found."""
    if stray := options.keys() - {name for names in _OPTIONS.values() for name in names}:
        raise TypeError(f"run() got an unexpected keyword argument {min(stray)!r}")
    changed(Bagging(), **{name: options[name] for name in _OPTIONS["codebook"] if name in options})
    declared = Corpus(corpus).settings.attributes if Store.at(corpus).exists(FILE) else ()
    declare_all(declared, options.get("attributes", ()))
    if model_name(options.get("model") or OWN_MODEL) != OWN_MODEL:
        from ..learning.decoders import decoder_for

        decoder_for(options["model"])
    if options.get("augment_noise"):
        from .conditions import Noises

        Noises.at(options["augment_noise"])
    if options.get("oracle"):
        read_table(options["oracle"])


def prepare(corpus: Location, *sources: Location, **options: Any) -> dict[str, str]:
    """For a run that will start later, perhaps with no network: check it now, and return the environment it needs."""
    _check(corpus, options)
    for source in sources:
        locate(source)
    if not sources:
        Corpus(corpus)
    if options.get("encoder") or WHISPER in map(str.lower, map(str, options.get("sets", ()))):
        fetch_models(encoder=options.get("encoder") or DEFAULT_MODEL)
    return {} if options.get("segment") == "none" else {"VOXMINE_MODELS": str(fetch_models())}
