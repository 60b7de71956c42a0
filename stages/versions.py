"""The last versions of a corpus's models, each with its labels, certificates, codebook and settings."""

import datetime
from dataclasses import dataclass
from typing import Any

import msgspec

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError, listed
from ..corpus.printing import aligned
from ..corpus.settings import Codebook, Extract, Grow, changed
from ..corpus.store import Location, Store
from .courses import OF_A_MODEL
from .evidence import Evidence
from .listening import held_out
from .tallies import is_usable, model_facts

KEPT = 10  # versions
_MAKING = ("sets", "self_training", "model", "smooth", "augment", "augment_noise", "seed")  # grow's settings


class Version(msgspec.Struct, frozen=True):
    """`models` has, by attribute, the model's name, its held-out labels, and the share of those that it had right."""

    number: int
    time: str
    clips: int
    models: dict[str, tuple[str, int, float | None]]
    shards: list[str]
    extract: Extract
    codebook: Codebook
    grow: Grow
    sets: dict[str, dict[str, Any]]

    def of(self, table: str) -> list[str]:
        return [shard for shard in self.shards if shard.startswith(f"tables/{table}/")]


@dataclass(frozen=True)
class History:
    """`current` is the number of the version in force, if it is among them."""

    versions: list[Version]
    current: int | None
    held: bool

    def as_json(self) -> dict[str, Any]:
        versions = [
            {"number": each.number, "time": each.time, "clips": each.clips}
            | {"models": {k: dict(zip(("model", "held_out", "right"), v, strict=True)) for k, v in each.models.items()}}
            for each in self.versions
        ]
        return {"current": self.current, "held": self.held, "versions": versions}

    def __str__(self) -> str:
        if not self.versions:
            return "There is no model yet. `voxmine grow` makes one."
        rows: list[tuple[str, ...]] = [("version", "made (UTC)", "clips", "attribute", "model", "held out", "right")]
        for each in self.versions:
            head = [f"{each.number}{' *' * (each.number == self.current)}", each.time, f"{each.clips:,}"]
            for name, (model, labels, right) in each.models.items():
                rows.append((*head, name, model, f"{labels:,}", "" if right is None else f"{100 * right:.0f} %"))
                head = [""] * 3
        hold = ", and on hold until `voxmine grow CORPUS --no-hold`" * self.held
        return f"{aligned(rows)}\n* is in force{hold}. Each is tested on its own labels, which may be actively chosen."


def _versions(corpus: Corpus) -> dict[str, Version]:
    """By shard, oldest first."""
    found = {
        shard: msgspec.convert(corpus.store.read_header(shard), Version) for shard in corpus.log.shards("versions")
    }
    return dict(sorted(found.items(), key=lambda pair: pair[1].number))


def _in_force(corpus: Corpus, versions: dict[str, Version]) -> str | None:
    return next(
        (shard for shard, each in versions.items() if {*each.of("models")} == {*corpus.log.shards("models")}), None
    )


def _kept(shard: str) -> str:
    return shard.replace("tables/", "tables/history/", 1)


def keep_version(catalogue: Catalogue, *, new: bool = True) -> None:
    """Of the models in force, if they are `new`; or else add to their version what they have labelled since."""
    corpus, settings = catalogue.corpus, catalogue.corpus.settings
    versions, shards = _versions(corpus), [shard for table in OF_A_MODEL for shard in corpus.log.shards(table)]
    if same := _in_force(corpus, versions):
        if {*(shards := shards + versions[same].of("codebooks"))} == {*versions[same].shards}:
            return
        version = msgspec.structs.replace(versions[same], shards=shards)
    elif not new:
        return
    else:
        facts = {attribute: each for attribute in settings.attributes if (each := model_facts(corpus, attribute))}
        if not (facts := {attribute: each for attribute, each in facts.items() if is_usable(corpus, each)}):
            return
        models = {}
        for attribute, each in facts.items():
            right, name = (
                held_out(Evidence(catalogue, attribute)).right,
                f"{each['name']} on {'+'.join(each['sets']) or 'audio'}",
            )
            models[attribute.name] = name, len(right), round(float(right.mean()), 4) if len(right) else None
        number, now = (
            1 + max((each.number for each in versions.values()), default=0),
            datetime.datetime.now(datetime.UTC),
        )
        made = settings.extract, settings.codebook, settings.grow, settings.sets
        version = Version(
            number, f"{now:%Y-%m-%d %H:%M}", catalogue.count, models, shards + corpus.log.shards("codebooks"), *made
        )
    others = [shard for shard in versions if shard != same][1 - KEPT :]
    needed = {_kept(shard): shard for each in (version, *map(versions.get, others)) if each for shard in each.shards}
    added = [corpus.store.copy(shard, kept) for kept, shard in needed.items() if kept not in corpus.log]
    added += corpus.store.write_header("versions", msgspec.to_builtins(version))
    corpus.log.commit(added, {*corpus.log.shards("history"), *versions}.difference(needed, others))


def restore_version(catalogue: Catalogue, number: int | None) -> None:
    """By default the one before that in force. The models are put on hold, or the next `grow` would replace them."""
    keep_version(catalogue)
    corpus = catalogue.corpus
    versions = _versions(corpus)
    numbers, current = (
        {each.number: each for each in versions.values()},
        versions.get(_in_force(corpus, versions) or ""),
    )
    earlier = [each for each in numbers if not current or each < current.number]
    if not (version := numbers.get(max(earlier, default=-1) if number is None else number)):
        which = "no earlier version" if number is None else f"no version {number}"
        raise VoxmineError(f"{corpus} has {which} of its models. It has: {listed(numbers) or 'none'}.")
    shards = [shard for shard in version.shards if _kept(shard) in corpus.log]
    added = [corpus.store.copy(_kept(shard), shard) for shard in shards if shard not in corpus.log]
    present = [shard for table in (*OF_A_MODEL, "codebooks") for shard in corpus.log.shards(table)]
    if {*version.of("codebooks")} != {*corpus.log.shards("codebooks")}:
        present += [shard for shard in corpus.log.shards("features") if shard.startswith("tables/features/bags-")]
    grow = msgspec.structs.replace(corpus.settings.grow, **{name: getattr(version.grow, name) for name in _MAKING})
    sets = corpus.settings.sets | version.sets
    corpus.record(grow=changed(grow, hold=True), extract=version.extract, codebook=version.codebook, sets=sets)
    corpus.log.commit(added, [shard for shard in present if shard not in shards])


@rereading
def history(corpus: Location | Store) -> History:
    """The versions of the models that `rollback` can return to."""
    versions = _versions(opened := Corpus(corpus))
    current = versions.get(_in_force(opened, versions) or "")
    return History(list(versions.values()), current.number if current else None, opened.settings.grow.hold)
