"""A chat template that the owner gives to a model. It is kept beside the pack, whose root stays the same."""

from collections.abc import Callable

from app.chat.template import ChatTemplate
from app.schema.results import Added
from app.swarm.models.registry import ModelRegistry


def give_template(registry: ModelRegistry, template: str, known_as: str, add: Callable[[], Added]) -> Added:
    """Gives it to the model that is here under the name or root `known_as`, or else to what `add` adds."""
    ChatTemplate(template, {}).check()
    store, root = registry.store, registry.find(known_as) if known_as else None
    if root and store.record(root) and (manifest := store.manifest(root)) and manifest.kind == "pack":
        added = Added(registry.name_of(root), root, manifest.total_bytes)
    else:
        added = add()
    store.update(added.root, lambda record: setattr(record, "chat_template", template))
    return added
