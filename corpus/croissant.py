"""The Croissant 1.0 description of a Parquet export."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from .export import AUDIO

NAME = "croissant.json"
_TERMS = """citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5
parentField path recordSet references regex repeated replace samplingRate separator source subField transform"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_TYPES = {pa.string(): "sc:Text", pa.int64(): "sc:Integer", pa.bool_(): "sc:Boolean", AUDIO: "sc:AudioObject"}


def describe(schema: pa.Schema, classes: Mapping[str, Sequence[str]], licences: Iterable[str | None]) -> bytes:
    """Audio has a record set of its own, so that the labels can be read without a decoder."""
    records = [_records("rows", [field for field in schema if field.type != AUDIO], classes)]
    if "audio" in schema.names:
        records.append(_records("audio", [schema.field("clip_id"), schema.field("audio")], {}))
    for name, names in classes.items():
        fields = [_field(f"{name}-classes/{key}", kind) for key, kind in (("id", "sc:Integer"), ("name", "sc:Text"))]
        data = [{fields[0]["@id"]: number, fields[1]["@id"]: text} for number, text in enumerate(names)]
        records.append(
            _node("RecordSet", f"{name}-classes")
            | {"dataType": "sc:Enumeration", "key": {"@id": fields[0]["@id"]}, "field": fields, "data": data}
        )
    files = _node("FileSet", "files") | {"encodingFormat": "application/x-parquet", "includes": "data/*.parquet"}
    description = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": "speech",
        "description": "Speech with labels, each of which has its origin and confidence. README.md says more.",
        "license": [licence or "not stated" for licence in licences],
        "rai:machineAnnotationTools": "voxmine",
        "rai:dataLimitations": "Labels of origin model or metadata, and guessed speakers, can be wrong.",
        "rai:personalSensitiveInformation": "Voices, and what is inferred from them, are personal data.",
        "distribution": [files],
        "recordSet": records,
    }
    return json.dumps(description, indent=1).encode()


def _node(kind: str, name: str) -> dict[str, Any]:
    return {"@type": f"cr:{kind}", "@id": name, "name": name}


def _field(name: str, kind: str) -> dict[str, Any]:
    return _node("Field", name) | {"dataType": kind}


def _records(name: str, columns: Sequence[pa.Field], classes: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    fields = []
    for column in columns:
        tags, source = pa.types.is_list(column.type), {"fileSet": {"@id": "files"}, "extract": {"column": column.name}}
        field = _field(
            f"{name}/{'_'.join(column.name.split())}", "sc:Text" if tags else _TYPES.get(column.type, "sc:Float")
        )
        field["source"] = source | ({"transform": {"jsonPath": "bytes"}} if column.type == AUDIO else {})
        if column.name in classes:
            field["description"] = f"An id of the record set {column.name}-classes"
        fields.append(field | ({"repeated": True} if tags else {}))
    return _node("RecordSet", name) | {"field": fields}
