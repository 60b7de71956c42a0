"""Rules that turn metadata into weak votes, as `voxmine.toml` declares them."""

import msgspec


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    attribute: str
