"""The conversations whose caches this PC holds for its owner, and the RAM that they may take."""

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from app.config.settings import installed_ram
from app.engine.model import Model
from app.engine.session import MARK_BACK, BaseSession, Buffers, Session, common_length
from app.errors import PotluckError
from app.host.memory import available_ram
from app.messages.client import ClientCode
from app.sizes import format_shortfall, format_size
from app.swarm.client.conversations.conversation import Conversation
from app.swarm.client.conversations.files import CacheFiles, Description
from app.swarm.client.conversations.names import is_saved, name_for
from app.swarm.client.conversations.provenance import Provenance
from app.swarm.client.conversations.saving import Saver, reach_of, tokens_of
from app.swarm.client.layers.session import LayerSession
from app.swarm.peers.bans import BanList
from app.swarm.peers.protocol import MAX_CONVERSATIONS
from app.swarm.plan.split import Places

_IDLE_SHARE = 4  # idle caches take at most one such part of the PC's RAM
_HEADROOM = 250 << 20  # that idle caches leave free. The planner leaves more, so its plans evict none.
_MIN_BEGINNING = 32  # tokens that are worth a cache of their own
_READ_PER_TOKEN = 50  # a file's positions that load in less time than one token is read


@dataclass(frozen=True)
class Prompt:
    tokens: Sequence[int] = ()
    # How many of them other conversations are likely to begin with. It may be slow, and is seldom asked.
    shared_length: Callable[[], int] = lambda: 0


NO_PROMPT = Prompt()  # for work that begins afresh, and whose cache is not kept


@dataclass(frozen=True)
class Wish:
    """What a reply needs of the conversation that it checks out."""

    root: str
    prompt: Prompt
    chat: str = ""  # the id of the saved chat
    by_layer: bool = False
    needs_checked: bool = False  # every result in the cache was computed here, or confirmed
    cache_bytes: int = 0  # that the conversation is expected to take on this PC
    weight_bytes: int = 0  # that are still to be loaded

    @functools.cached_property
    def name(self) -> str:
        return name_for(self.chat)

    def common(self, tokens: Sequence[int]) -> int:
        """The prompt's last token is always read, for its logits."""
        return min(common_length(tokens, self.prompt.tokens), max(len(self.prompt.tokens) - 1, 0))

    def continues(self, name: str, common: int, prompt_length: int, slack: int = 1) -> bool:
        """Whether it is that conversation again. Without a chat's id, only the tokens can tell."""
        if self.chat or is_saved(name):
            return name == self.name
        return common >= prompt_length - slack


def _spare_ram() -> int:
    free = available_ram()
    return free - min(_HEADROOM, free // 4)


class ConversationPool:
    """For one model at a time, and any number of threads.

    A reply checks a conversation out, has it to itself, and gives it back. Several may be out at once.
    """

    def __init__(
        self, files: CacheFiles, bans: BanList, faulty_gpus: Callable[[], Collection[str]] = tuple
    ) -> None:
        self._faulty_gpus = faulty_gpus
        self._files, self._bans, self._bans_seen = files, bans, bans.changes
        self._lock = threading.RLock()
        self._saver = Saver(files, self._lock)
        self._idle: tuple[Conversation, ...] = ()  # the last used comes last. It is only replaced whole.
        self._out: tuple[Conversation, ...] = ()
        self._buffers: Buffers | None = None  # which no reply is using

    @property
    def idle_bytes(self) -> int:
        return sum(conversation.bytes for conversation in self._idle)

    @property
    def last_used(self) -> BaseSession | None:
        return idle[-1].session if (idle := self._idle) else None

    def places_for(self, wish: Wish) -> Places:
        """The stages that have most of the prompt, or else those that were used last."""
        with self._lock:
            found = self._best([it for it in self._idle if isinstance(it.session, LayerSession)], wish)
            return found.session.places if found and isinstance(found.session, LayerSession) else ()

    def reach(self, wish: Wish) -> int:
        """How much of the prompt the best idle cache has."""
        with self._lock:
            return max((it.session.reach(wish.common(it.session.tokens)) for it in self._idle), default=0)

    def could_free(self, needed: int, sparing: Conversation | None = None) -> bool:
        """So many bytes, by dropping idle caches."""
        return needed <= _spare_ram() + sum(it.bytes for it in self._least_wanted(sparing))

    def _by_layer(self) -> list[LayerSession]:
        return [it.session for it in (*self._idle, *self._out) if isinstance(it.session, LayerSession)]

    def names_on(self, donor: str) -> tuple[bytes, ...]:
        """Of the conversations that this donor is to keep."""
        return _names_on(donor, [(session.name, session.places) for session in self._by_layer()])

    def replica_names_on(self, donor: str) -> tuple[bytes, ...]:
        """The same, for the caches with which it checks other donors."""
        caches = [cache for session in self._by_layer() for cache in list(session.replica_caches.values())]
        return _names_on(donor, [(cache.name.name, cache.places) for cache in caches])

    def check_out(self, wish: Wish, new_session: Callable[[], BaseSession]) -> Conversation:
        """Its session has as much of the prompt as any cache here could give, and no other tokens."""
        with self._lock:
            self._drop_suspects()
            able = [it for it in self._idle if isinstance(it.session, LayerSession) == wish.by_layer]
            able = [it for it in able if self._serves(it.provenance, wish)]
            source = self._best(able, wish)
            reach = source.session.reach(wish.common(source.session.tokens)) if source else 0
            files = [] if wish.by_layer else self._saver.describe(wish.root)
            files = [it for it in files if self._serves(it.provenance, wish)]
            others = [(it.name, wish.common(it.session.tokens)) for it in able]
            others += [(it.name, wish.common(tokens_of(it))) for it in files]

            conversation = self._restore(files, reach, wish, new_session)
            if not conversation and source and reach:
                conversation = self._continue(source, reach, wish)
            conversation = conversation or Conversation(wish.root, wish.name, new_session())
            self._idle = tuple(it for it in self._idle if it.name != conversation.name or it.is_beginning)
            self._evict(wish.weight_bytes + max(wish.cache_bytes - conversation.session.bytes, 0))

            session, prompt = conversation.session, wish.prompt.tokens
            conversation.note_use(len(prompt), frozenset(self._bans.entries))
            del session.tokens[wish.common(session.tokens) :]
            shared = max((common for name, common in others if name != conversation.name), default=0)
            conversation.beginnings = _beginnings(session, wish.prompt, shared)
            session.use_buffers(self._buffers)
            session.limit_growth(functools.partial(self._make_room, session))
            self._buffers, self._out = None, (*self._out, conversation)
            return conversation

    def preload(self, wish: Wish, new_session: Callable[[], BaseSession]) -> None:
        """Reads a saved chat's cache from the disk before its next message comes."""
        with self._lock:
            if any(it.name == wish.name and not it.is_beginning for it in self._idle):
                return
            for file in self._saver.describe(wish.root):
                if file.name == wish.name and (conversation := self._load(file, wish, new_session)):
                    self._add(conversation)

    def give_back(self, conversation: Conversation) -> None:
        with self._lock:
            session, self._out = conversation.session, tuple(it for it in self._out if it is not conversation)
            session.on_states, self._buffers = None, session.use_buffers(None) or self._buffers
            session.limit_growth(None)
            if conversation.prompt_length and session.tokens:
                self._idle = tuple(it for it in self._idle if it.name != conversation.name or it.is_beginning)
                self._add(conversation)
                self._saver.save_soon(conversation)

    def restart_if_suspect(self, conversation: Conversation) -> bool:
        """For one that is out. It is emptied if a peer has been blocked since it was checked out."""
        with self._lock:
            self._drop_suspects()
            if was_void := conversation.is_void:
                conversation.session.tokens.clear()
                conversation.is_void = False
                conversation.note_use(conversation.prompt_length, frozenset(self._bans.entries))
            return was_void

    def keep_beginning(
        self, of: Conversation, fork: Callable[[], BaseSession], provenance: Provenance
    ) -> None:
        """Keeps a copy of a conversation that is out, for others to begin with, if there is room."""
        if not self._free(of.session.bytes):
            return
        with contextlib.suppress(MemoryError):
            copy = Conversation(of.root, of.name, fork(), provenance, is_beginning=True)
            if isinstance(copy.session, Session):  # which must not keep weights that the loader lets go
                copy.session.model = Model(copy.session.ends, ())
            with self._lock:
                self._add(copy)

    def delete_chat(self, chat: str) -> None:
        """The files know of it already."""
        with self._lock:
            self._idle = tuple(it for it in self._idle if it.name != name_for(chat))

    def drop_peers_work(self) -> None:
        """After a wrong result, which any copy of the same beginning may hold too."""
        with self._lock:
            for conversation in (*self._idle, *self._out):
                conversation.is_void |= conversation.provenance.level != "local"
            self._idle = tuple(it for it in self._idle if not it.is_void)
            self._files.delete_peers_work()

    def clear(self) -> None:
        """Those that belong on the disk go there first."""
        with self._lock:
            for conversation in reversed(self._idle):
                self._saver.save(conversation)
            self._idle, self._buffers = (), None

    def _serves(self, provenance: Provenance, wish: Wish) -> bool:
        is_good_enough = provenance.level != "unchecked" or not wish.needs_checked
        if provenance.unconfirmed and not provenance.unconfirmed.isdisjoint(self._faulty_gpus()):
            return False
        return is_good_enough and not provenance.is_suspect(self._bans.entries)

    def _drop_suspects(self) -> None:
        seen, self._bans_seen = self._bans_seen, self._bans.changes
        if seen != self._bans_seen:
            self.drop_peers_work()

    @staticmethod
    def _best(conversations: Sequence[Conversation], wish: Wish) -> Conversation | None:
        def merit(it: Conversation) -> tuple[int, bool]:
            common = wish.common(it.session.tokens)
            is_same = not it.is_beginning and wish.continues(it.name, common, it.prompt_length)
            return it.session.reach(common), is_same

        return max(reversed(conversations), key=merit, default=None)

    def _restore(
        self, files: Sequence[Description], reach: int, wish: Wish, new_session: Callable[[], BaseSession]
    ) -> Conversation | None:
        """From the file that saves most, if it saves more than loading it takes."""

        def gain(file: Description) -> int:
            return reach_of(file, wish.common(tokens_of(file))) - reach - file.length // _READ_PER_TOKEN

        if not (file := max(files, key=gain, default=None)) or gain(file) <= 0:
            return None
        conversation = self._load(file, wish, new_session)
        common = wish.common(tokens_of(file))
        if conversation and not wish.continues(file.name, common, file.prompt_length, MARK_BACK):
            conversation.name, conversation.on_disk = wish.name, None
        return conversation

    def _load(
        self, file: Description, wish: Wish, new_session: Callable[[], BaseSession]
    ) -> Conversation | None:
        session = new_session()
        assert isinstance(session, Session)
        size = session.shape.cache_bytes(range(session.shape.layers), file.length)
        # Reading the prompt instead would take the RAM that the plan has counted on, too.
        if size > wish.cache_bytes and not self._free(wish.weight_bytes + size):
            return None
        session.limit_growth(functools.partial(self._make_room, session))
        try:
            if not self._saver.restore(file, session):
                return None
        finally:
            session.limit_growth(None)
        return Conversation(
            wish.root, file.name, session, file.provenance, file, prompt_length=file.prompt_length
        )

    def _continue(self, source: Conversation, reach: int, wish: Wish) -> Conversation:
        """Goes on in the source's own cache if that loses nothing, or if a copy does not fit."""
        session, common = source.session, wish.common(source.session.tokens)
        # A template may change how the last reply opened. But so does another short question.
        is_same, is_likely_same = (
            not source.is_beginning and wish.continues(source.name, common, source.prompt_length, slack)
            for slack in (1, MARK_BACK)
        )
        # Layers that forget could not come back here after a side question, such as one for a title.
        needs_copy = not is_same or (not wish.chat and session.shape.forgets_within(len(session.tokens)))
        if isinstance(session, LayerSession) and not session.stages_copy:
            needs_copy = not is_likely_same and 2 * reach < len(session.tokens)
        if needs_copy and self._free(wish.weight_bytes + wish.cache_bytes, source):
            with contextlib.suppress(MemoryError):
                copy = Conversation(wish.root, wish.name, session.copy(reach), source.provenance)
                if is_likely_same:
                    copy.name, source.name, source.is_outdated = source.name, wish.name, True
                    copy.on_disk = source.on_disk
                elif source.is_beginning:
                    self._idle = (*(it for it in self._idle if it is not source), source)
                return copy
        self._idle = tuple(it for it in self._idle if it is not source)
        if is_likely_same:
            source.is_outdated = False
            return source
        self._saver.save(source)
        source.is_void = True
        return Conversation(wish.root, wish.name, session, source.provenance)

    def _add(self, conversation: Conversation) -> None:
        if conversation.is_void or self._files.is_deleted(conversation.name):
            return
        conversation.bytes = conversation.session.bytes
        self._idle = (*self._idle, conversation)
        while len(self._idle) > 1 and (
            len(self._idle) >= MAX_CONVERSATIONS or self.idle_bytes > installed_ram() // _IDLE_SHARE
        ):
            self._drop(self._least_wanted(conversation)[0])

    def _least_wanted(self, sparing: Conversation | None) -> list[Conversation]:
        return sorted((it for it in self._idle if it is not sparing), key=lambda it: not it.is_outdated)

    def _drop(self, conversation: Conversation) -> None:
        self._saver.save(conversation)
        self._idle = tuple(it for it in self._idle if it is not conversation)

    def _free(self, needed: int, sparing: Conversation | None = None) -> bool:
        """For what can be done without: it drops nothing unless that makes enough room."""
        with self._lock:
            return self.could_free(needed, sparing) and self._evict(needed, sparing)

    def _evict(self, needed: int, sparing: Conversation | None = None) -> bool:
        """Drops idle caches until so many bytes are spare. False if that is not enough."""
        with self._lock:
            lacking = needed - _spare_ram()
            for conversation in self._least_wanted(sparing):
                if lacking > 0:
                    lacking -= conversation.bytes
                    self._drop(conversation)
            return lacking <= 0

    def _make_room(self, session: BaseSession, least: int, most: int) -> bool:
        if most <= _spare_ram():
            return True
        if not self._evict(least) and (lacking := least - available_ram()) > 0:
            cache, short = format_size(session.bytes + least), format_shortfall(lacking)
            raise PotluckError(ClientCode.CACHE_DOES_NOT_FIT(cache=cache, short=short))
        return False


def _names_on(donor: str, caches: Sequence[tuple[bytes, Places]]) -> tuple[bytes, ...]:
    names = tuple(name for name, places in caches if any(key == donor for key, _ in places))
    return names[-MAX_CONVERSATIONS:]


def _beginnings(session: BaseSession, prompt: Prompt, shared: int) -> list[int]:
    """Where a copy is worth keeping, because layers that forget could not go back there for another chat."""
    positions, last = [], session.reach(len(session.tokens))
    if len(prompt.tokens) > last + _MIN_BEGINNING and session.shape.forgets_within(len(prompt.tokens)):
        for position in sorted((shared, 0 if last else prompt.shared_length())):
            if last + _MIN_BEGINNING <= position < len(prompt.tokens) - 1:
                positions.append(last := position)
    return positions
