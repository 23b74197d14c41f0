"""Measures texts against a model, without its weights and without waiting for a reply to end."""

import sys
from collections.abc import Sequence

from app.chat.context import prompt_room
from app.chat.preparation import Preparation
from app.chat.prompt import ChatPrompt
from app.chat.recommended import recommended_sampling
from app.chat.template import ChatTemplate
from app.chat.thinking import thinking_choices
from app.chat.tokenizer import ChatTokenizer, FarTooLongError
from app.documents.fitting import fit_documents
from app.jobs import Job
from app.schema.completions import Dialogue, Turn
from app.schema.documents import Document, Fitted
from app.schema.requests import Sampling
from app.schema.traits import TokenCounts, Traits
from app.swarm.ingest.pull import ModelPuller, peek
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.registry import ModelRegistry

# A long text is counted in pieces. At once it would take much memory, and could not be stopped.
_PIECE_CHARACTERS = 8000


class _Counter:
    def __init__(self, tokenizer: ChatTokenizer, context: int) -> None:
        self._tokenizer, self.context = tokenizer, context
        question, answer = Turn("user", "?"), Turn("assistant", "!")
        one, three = self._prompt_tokens([question]), self._prompt_tokens([question, answer, question])
        self.per_message = max((three - one) // 2 - 1, 0)
        self.per_chat = max(one - self.per_message - 1, 0)

    def _prompt_tokens(self, turns: list[Turn]) -> int:
        template = self._tokenizer.template
        return (
            len(self._tokenizer.encode_written(ChatPrompt(Dialogue(turns), template).write))
            if template
            else 0
        )

    def count(self, text: str, job: Job, enough: int = sys.maxsize) -> int:
        """For a text far beyond the context, an estimate."""
        try:
            self._tokenizer.check_length(text)
        except FarTooLongError as error:
            return error.tokens
        tokens = 0
        for start in range(0, len(text), _PIECE_CHARACTERS):
            job.check()
            tokens += len(self._tokenizer.encode(text[start : start + _PIECE_CHARACTERS], False))
            if tokens > enough:
                break
        return tokens


class Gauge:
    """For any thread."""

    def __init__(self, registry: ModelRegistry, preparation: Preparation) -> None:
        self._registry, self._preparation = registry, preparation
        self._model: ChunkIndex | None = None  # the last, since the meter asks after every pause in typing

    def _counter(self, root: str, job: Job) -> _Counter:
        if not (model := self._model) or model.root != root:
            model = self._model = peek(self._registry, root, job)
        return _Counter(self._preparation.peek_tokenizer(model, job), model.pack.shape.context)

    def recommended(self, reference: str, thinks: bool) -> Sampling | None:
        root = self._registry.find(reference)
        return recommended_sampling(self._registry, root, thinks) if root else None

    def traits(self, reference: str, job: Job) -> Traits:
        facts = self._preparation.describe(reference, job)
        thinking = thinking_choices(ChatTemplate(facts.template, {}))
        samplings = (self.recommended(reference, thinks) for thinks in (True, False))
        return Traits(facts.context, prompt_room(facts.context), thinking, *samplings)

    def count(self, reference: str, texts: Sequence[str], job: Job) -> TokenCounts:
        counter = self._counter(self._preparation.locate(reference, job), job)
        return TokenCounts([counter.count(t, job) for t in texts], counter.per_chat, counter.per_message)

    def fit(
        self,
        reference: str,
        system: str,
        question: str,
        documents: Sequence[Document],
        patience: int | None,
        job: Job,
    ) -> Fitted:
        """Earlier turns take no room, since they are left out where they must be."""
        counter = self._counter(ModelPuller(self._registry).resolve(reference, 0, job), job)
        taken = sum(
            counter.count(text, job, counter.context) + counter.per_message for text in (system, question)
        )
        room = prompt_room(counter.context) - counter.per_chat - taken
        return fit_documents(documents, question, room, patience, lambda text, n: counter.count(text, job, n))
