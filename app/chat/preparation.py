"""What can be done for a request without a model's weights, and so while other replies run."""

import functools
import shlex
import threading
from collections.abc import Callable

from app.chat.complete import encode_prompt
from app.chat.corrections import corrected_template
from app.chat.thinking import unmet_thinking
from app.chat.tokenizer import ChatTokenizer, read_chat_file
from app.chat.tool_formats import tool_format_of
from app.engine.pack import CHAT_FILE, TOKENIZER_FILE
from app.errors import InputError
from app.jobs import Job
from app.messages.chat import ChatCode
from app.messages.store import StoreCode
from app.schema.completions import CompletionRequest, Dialogue
from app.schema.results import ModelFacts
from app.swarm.ingest.pull import ModelPuller, peek
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import PackedModel, Supply, read_file

_SIGNS_OF_THINKING = ("think", "reasoning", "[THINK]")  # in a template


class Preparation:
    """For any thread. It keeps the last tokenizer."""

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry
        self._lock = threading.Lock()
        self._kept: tuple[tuple[str, str], ChatTokenizer] | None = None  # by root and the owner's template

    def locate(self, reference: str, job: Job) -> str:
        """The root of a pack that is on this PC or its peers."""
        registry = self._registry
        if not (
            registry.locate(reference)
            or registry.network.search.wait_for(lambda: registry.locate(reference), job)
        ):
            raise InputError(registry.unknown(reference).message, "model_not_found")
        root = registry.find(reference) or reference
        if (manifest := registry.store.manifest(root)) and manifest.kind != "pack":
            raise InputError(StoreCode.NOT_A_PACK())
        return root

    def _given_template(self, root: str) -> str:
        return record.chat_template if (record := self._registry.store.record(root)) else ""

    def tokenizer(self, packed: PackedModel, supply: Supply, job: Job) -> ChatTokenizer:
        return self._tokenizer(
            packed, lambda path: read_file(packed.store, packed.manifest, path, supply, job)
        )

    def peek_tokenizer(self, model: ChunkIndex, job: Job) -> ChatTokenizer:
        """It stores nothing of the model."""
        return self._tokenizer(
            model, lambda path: self._registry.sources.read_small(model.manifest, path, job)
        )

    def _tokenizer(self, model: ChunkIndex, read: Callable[[str], bytes]) -> ChatTokenizer:
        key = model.root, self._given_template(model.root)
        if (kept := self._kept) and kept[0] == key:
            return kept[1]
        tokenizer, chat = read(TOKENIZER_FILE), read(CHAT_FILE)
        with self._lock:  # so that requests that come together build one
            if not (kept := self._kept) or kept[0] != key:
                shape, family = model.pack.shape, model.pack.family
                built = ChatTokenizer(tokenizer, chat, shape.vocabulary, family, key[1], shape.context)
                kept = self._kept = key, built
            return kept[1]

    def unload(self) -> None:
        self._kept = None

    def open(self, root: str, request: CompletionRequest, job: Job) -> tuple[PackedModel, ChatTokenizer, int]:
        """With the bytes that it had to fetch. Refuses a dialogue for a model that has no template."""
        manifest = (puller := ModelPuller(self._registry)).manifest(root, job)
        supply = functools.partial(puller.supply, manifest, job)
        packed = self._registry.packed(manifest, supply, job)
        tokenizer = self.tokenizer(packed, supply, job)
        if isinstance(request.prompt, Dialogue):
            if not tokenizer.template:
                raise InputError(ChatCode.NO_TEMPLATE(model=shlex.quote(self._registry.name_of(root))))
            if notice := unmet_thinking(tokenizer.template, request.prompt):
                job.notify(notice)
        return packed, tokenizer, puller.fetched_bytes

    def count(self, reference: str, request: CompletionRequest, job: Job) -> int:
        packed, tokenizer, _ = self.open(self.locate(reference, job), request, job)
        return len(encode_prompt(request, tokenizer, packed.shape.context)[0])

    def describe(self, reference: str, job: Job) -> ModelFacts:
        index = peek(self._registry, root := self.locate(reference, job), job)
        pack, chat = (
            index.pack,
            read_chat_file(self._registry.sources.read_small(index.manifest, CHAT_FILE, job)),
        )
        template = self._given_template(root) or corrected_template(chat.template or "", pack.family)
        return ModelFacts(
            pack.family,
            pack.precision,
            sum(spec.rows * spec.columns for spec in pack.specs.values()),
            pack.shape.context,
            template,
            tool_format_of(template) is not None,
            any(sign in template for sign in _SIGNS_OF_THINKING),
        )
