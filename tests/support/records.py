"""The small JSON files of a profile and a store, and a way to fill one with a value in every field."""

import ast
import datetime
import re
from pathlib import Path

import msgspec
from msgspec import inspect

import app

# By the name of the sample, which stays when the class moves.
RECORDS = {
    "gpu": "app.swarm.gpu.verdicts:_File",
    "api-key": "app.api.key:_KeyFile",
    "banned": "app.swarm.peers.bans:_BanFile",
    "claim": "app.store.claims:Claim",
    "confirmed": "app.swarm.client.trust:_TrustFile",
    "download-journal": "app.store.downloads:_Line",
    "given": "app.swarm.donor.usage:_UsageFile",
    "helped": "app.swarm.donor.help_log:_HelpFile",
    "importable": "app.swarm.models.importable:_Verdicts",
    "internet": "app.net.discovery.peer_cache:_InternetFile",
    "key": "app.config.keys:_KeyFile",
    "mapping": "app.net.nat.portmap:_MappingFile",
    "members": "app.swarm.members.roster:RosterFile",
    "mirror": "app.store.mirrors:_Record",
    "model": "app.store.store:ModelRecord",
    "node": "app.control.commands:ControlEndpoint",
    "origin": "app.swarm.models.sources:Origin",
    "received": "app.swarm.peers.work_received:_WorkFile",
    "request": "app.swarm.together.ledger:Entry",
    "signed": "app.store.claims:_LastSigned",
    "swarm": "app.net.mesh.membership:_SwarmFile",
    "trusted": "app.store.claims:TrustedKeys",
    "unwanted": "app.store.store:_Unwanted",
}
_TEXTS = "acme/tiny", "ab" * 32, "ab" * 20, "ab" * 16


def versioned_structs():
    """Every class of the app with a field `format`, found without importing it."""
    package = Path(app.__file__).parent
    for path in package.rglob("*.py"):
        source = path.read_text("utf-8")
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for node in ast.parse(source).body if "    format: " in source else ():
            fields = [ast.unparse(line) for line in node.body] if isinstance(node, ast.ClassDef) else ()
            if any(field.startswith(("format: int", "format: Literal[1")) for field in fields):
                yield f"{module}:{node.name}"


def version_of(kind):
    (default,) = (field.default for field in msgspec.structs.fields(kind) if field.name == "format")
    return 1 if default is msgspec.NODEFAULT else default


def filled(kind):
    """A value of that type, in which no field is empty."""
    return _value(inspect.type_info(kind))


def _value(info):
    match info:
        case inspect.StructType() | inspect.NamedTupleType():
            values = {field.name: _value(field.type) for field in info.fields}
            return info.cls(**values | ({"format": version_of(info.cls)} if "format" in values else {}))
        case inspect.UnionType():
            return _value(next(kind for kind in info.types if not isinstance(kind, inspect.NoneType)))
        case inspect.DictType():
            return {_value(info.key_type): _value(info.value_type)}
        case inspect.ListType():
            return [_value(info.item_type)]
        case inspect.CollectionType():
            return (_value(info.item_type),)
        case inspect.TupleType():
            return tuple(map(_value, info.item_types))
        case inspect.LiteralType():
            return info.values[-1]
        case inspect.StrType():
            return next(text for text in _TEXTS if re.search(info.pattern or "", text))
        case inspect.BytesType():
            return bytes(range(1, 1 + (info.min_length or 3)))
        case inspect.IntType():
            return max(info.ge or 0, min(7, info.le or 7))
        case inspect.FloatType():
            return 0.5
        case inspect.BoolType():
            return True
        case inspect.DateType():
            return datetime.date(2026, 1, 2)
        case inspect.AnyType():
            return "anything"
    raise TypeError(f"no value is known for {info}")
