"""Licences as SPDX identifiers. Only a statement that is wholly a licence's name or address counts as that licence."""

import functools
import re

_ADDRESS = re.compile(
    r"(?:https?:)?(?://)?(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/([a-z-]+)(?:/(\d\.\d))?"
    r"(?:/([a-z]{2,3}|scotland))?(?:/(?:deed|legalcode)(?:\.[\w-]+)?)?/?(?:[?#].*)?"
)
_SPELLINGS = {
    r"creative commons": "cc",
    r"attribution": "by",
    r"non ?commercial(?: use)?": "nc",
    r"share ?alike": "sa",
    r"no ?deriv(?:s|atives|ative works)?": "nd",
    r"cc zero|cc 0": "cc0",
    r"licen[cs]e ?ref|licen[cs]ed?|under|an?|the|version|international|unported|generic|universal|deed": "",
    r"reuse allowed|legal code": "",
}
_PUBLIC_DOMAIN = "LicenseRef-public-domain"
_OTHERS = {
    r"(cc )?(cc0|zero)( 1\.0)?( public domain( dedication)?)?( cc0( 1\.0)?)?|public domain dedication": "CC0-1.0",
    r"(cc )?(public domain mark|pdm|mark)( 1\.0)?": "CC-PDM-1.0",
    r"cc (publicdomain|pddc)": "CC-PDDC",
    r"public ?domain|pd": _PUBLIC_DOMAIN,
    r"(gfdl|gnu free documentation)": "LicenseRef-GFDL",
    r"gfdl 1\.2( only)?": "GFDL-1.2-only",
    r"gfdl 1\.3( only)?": "GFDL-1.3-only",
    r"(fal|lal|free art)( 1\.3)?": "LAL-1.3",
    r"odbl( 1\.0)?": "ODbL-1.0",
    r"odc by( 1\.0)?": "ODC-By-1.0",
    r"pddl( 1\.0)?": "PDDL-1.0",
    r"apache 2(\.0)?": "Apache-2.0",
    r"mit": "MIT",
}
_VERSIONS = ("1.0", "2.0", "2.5", "3.0", "4.0")
_NAME = re.compile(r"(?:cc )?(?:by|nc|nd|sa)(?: (?:cc|by|nc|nd|sa|\d\.\d))*(?: (?P<port>[a-z]{2}|igo|scotland))?")


@functools.lru_cache(maxsize=1024)
def spdx(statement: str | None) -> str | None:
    """The identifier, or None. A Creative Commons licence with no version, or a ported one, is a `LicenseRef`."""
    text = (statement or "").strip().casefold()
    if len(text) > 200:
        return None
    if address := _ADDRESS.fullmatch(text):
        text = " ".join(["cc", *filter(None, address.groups())])
    text = re.sub(r"[\s_(),:-]+|\.$", " ", text)
    for spelling, short in _SPELLINGS.items():
        text = re.sub(rf"\b(?:{spelling})\b", short, text)
    text = " ".join(text.split())
    if not (name := _NAME.fullmatch(text)) or "by" not in (words := text.split()):
        return next((identifier for pattern, identifier in _OTHERS.items() if re.fullmatch(pattern, text)), None)
    versions = sorted({word for word in words if word[0].isdigit()})
    if len(versions) > 1 or (name["port"] and not versions):
        return None
    parts = ["cc", *(term for term in ("by", "nc", "nd", "sa") if term in words), *versions, name["port"]]
    listed = versions and versions[0] in _VERSIONS and not name["port"]
    return ("" if listed else "LicenseRef-") + "-".join(filter(None, parts)).upper()


def normalised(*statements: str | None) -> str | None:
    """The first that is a known licence, as its identifier; otherwise the first, as it was written."""
    return next(filter(None, map(spdx, statements)), None) or next(filter(None, statements), None)


def allows(policy: str, licence: str | None) -> bool:
    """`open` licences let anyone adapt and share; `noncommercial` adds those that do so for research."""
    terms = set((spdx(licence) or "ND").split("-"))
    return policy == "any" or not terms & ({"ND"} if policy == "noncommercial" else {"ND", "NC"})
