"""The tags and field names that release 0.1 wrote to peers, to the disk and as JSON are still written.

When a class moves or is renamed, change its key in the file and nothing else. New fields need a default,
and in an array they come last.
"""

import json
import pkgutil

import msgspec
import pytest

from tests.support.formats import SAMPLES

RELEASED = json.loads((SAMPLES / "structs-1.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_struct_keeps_its_tag_and_fields(name):
    struct, released = pkgutil.resolve_name(name), RELEASED[name]
    config, fields = struct.__struct_config__, msgspec.structs.fields(struct)
    assert (config.tag, config.array_like) == (released["tag"], released["array"])
    names = [field.encode_name for field in fields]
    assert set(released["fields"]) <= set(names)
    if released["array"]:
        assert names[: len(released["fields"])] == released["fields"]
    if released["written_to"] != "json":
        assert all(field.encode_name in released["fields"] for field in fields if field.required)
