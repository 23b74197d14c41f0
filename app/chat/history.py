"""Conversations, in SQLite. docs/app.md gives the format."""

import re
import secrets
import sqlite3
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from app.documents.quoting import with_documents
from app.errors import PotluckError
from app.messages.chat import ChatCode
from app.schema.documents import Document, Excerpt
from app.schema.requests import ChatMessage, Sampling, Think
from app.schema.results import Checked

HISTORY_FORMAT = 2
DEFAULTS_ID = ""  # the conversation whose system prompt and sampling new ones start with
# Release 0.1 stored no `too_long`, only an error that begins so.
_TOO_LONG_IN_0_1 = "The text has "
_MATCHES_PER_CHAT, _MATCH_CHARACTERS = 3, 70
# Each brings the format from its own index to the next. A new file goes through all of them.
_MIGRATIONS = (
    """
CREATE TABLE conversations (id TEXT PRIMARY KEY, details TEXT NOT NULL);
CREATE TABLE entries (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
);
""",
    # Format 1 stored the usual sampling for an owner who had chosen none. It did not record a reply's model.
    """
ALTER TABLE entries ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
CREATE TABLE presets (name TEXT PRIMARY KEY, details TEXT NOT NULL);
UPDATE conversations SET details = replace(details, '"sampling":{"temperature":0.7,"top_k":40,"top_p":0.95,'
    || '"min_p":0.05,"repetition_penalty":1.0,"seed":null}', '"sampling":null') WHERE id = '';
""",
)


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a reply came about. One that is still `writing` when it is loaded was interrupted."""

    # "length" is the end of the context, and "limit" that of `Conversation.max_tokens`.
    finish: Literal["writing", "stop", "length", "limit", "repeating", "cancelled", "failed"] = "stop"
    tokens_per_s: float = 0.0
    peers_used: int = 0
    checked: Checked = "local"
    left_out: int = 0
    notes: tuple[str, ...] = ()
    error: str = ""  # as it was shown, in the window's language
    too_long: bool = False  # the question was refused for its length, so it is not asked again
    checks: int = 0  # results that a second PC confirmed
    fits_here: bool = True  # these two are as in Reply
    gain: float = 0.0
    is_confirmed: bool = False  # these two too
    unconfirmed: tuple[str, ...] = ()


def _stored_outcome(stored: str) -> Outcome:
    outcome = msgspec.json.decode(stored, type=Outcome)
    was_too_long = outcome.error.startswith(_TOO_LONG_IN_0_1)
    return replace(outcome, too_long=True) if was_too_long else outcome


class Entry(msgspec.Struct, frozen=True):
    role: Literal["user", "assistant"]
    text: str
    outcome: Outcome = Outcome()
    model: str = ""  # the root that wrote a reply; empty if that was not recorded
    model_name: str = ""
    other_versions: tuple["Entry", ...] = ()  # of a reply that was regenerated, oldest first
    version: int = 0  # how many of those are older than this one
    documents: tuple[Document, ...] = ()  # attached to a question
    excerpts: tuple[Excerpt, ...] = ()  # for a question, from its documents and from earlier ones
    excerpts_match: bool = True  # if not, they are only the documents' beginnings

    @property
    def versions(self) -> list["Entry"]:
        own = replace(self, other_versions=(), version=0)
        return [*self.other_versions[: self.version], own, *self.other_versions[self.version :]]


def among_versions(versions: Sequence[Entry], shown: int) -> Entry:
    return replace(versions[shown], other_versions=(*versions[:shown], *versions[shown + 1 :]), version=shown)


def marked_suspect(entry: Entry, faulty: Collection[str]) -> Entry:
    """With each version marked in which one of those machines had a part that nobody confirmed."""
    outcome, others = entry.outcome, tuple(marked_suspect(it, faulty) for it in entry.other_versions)
    if any(key in faulty for key in outcome.unconfirmed):
        outcome = replace(outcome, checked="suspect")
    marked = replace(entry, outcome=outcome, other_versions=others)
    return entry if marked == entry else marked


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _details(entry: Entry) -> str:
    """The fields that have no column of their own."""
    plain = Entry(entry.role, entry.text, entry.outcome)
    names = (name for name in Entry.__struct_fields__ if getattr(entry, name) != getattr(plain, name))
    return _json({name: getattr(entry, name) for name in names})


def _stored_entry(role: str, text: str, outcome: str, details: str) -> Entry:
    fields = msgspec.json.decode(details, type=dict) | {"role": role, "text": text}
    return replace(msgspec.convert(fields, Entry), outcome=_stored_outcome(outcome))


class Preset(msgspec.Struct, frozen=True):
    """The options of a chat that can be kept under a name. `Conversation` explains them."""

    system: str = ""
    sampling: Sampling | None = None
    think: Think | None = None
    max_tokens: int | None = None
    stops_repeats: bool = True


class Conversation(msgspec.Struct, frozen=True):
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    title: str = ""
    updated: float = 0.0
    model: str = ""  # a root
    model_name: str = ""
    system: str = ""
    sampling: Sampling | None = None  # None takes what the model's publisher recommends
    only_pcs: tuple[str, ...] = ()  # the keys of the PCs that may compute it; empty allows all
    think: Think | None = None  # None leaves it to the model
    max_tokens: int | None = None  # of a reply
    stops_repeats: bool = True
    is_pinned: bool = False

    @property
    def preset(self) -> Preset:
        return msgspec.convert(self, Preset, from_attributes=True)

    def with_preset(self, preset: Preset) -> "Conversation":
        return replace(self, **msgspec.structs.asdict(preset))


class Match(msgspec.Struct, frozen=True):
    """A line that a search has found."""

    position: int  # of its entry
    line: str  # shortened around the word
    word: str
    earlier: int  # how often the entry has the word before this line


def split_reasoning(text: str) -> tuple[str, str]:
    """A model's thoughts, and its answer. Some templates open the thoughts in the prompt."""
    opened = re.match(r"\s*<think>", text)
    closed = re.search(r"</think>" if opened else r"(?m)^</think>", text)
    if not (opened or closed):
        return "", text
    start = opened.end() if opened else 0
    return text[start : closed and closed.start()].strip(), text[closed.end() :].lstrip() if closed else ""


def prompt_from(conversation: Conversation, entries: Sequence[Entry]) -> list[ChatMessage]:
    """Without earlier thoughts. Turns must alternate, so a question that got no answer joins the next."""
    messages = [ChatMessage("system", conversation.system)] if conversation.system.strip() else []
    for entry in entries:
        if entry.role == "user":
            unanswered = [messages.pop().content] if messages and messages[-1].role == "user" else []
            question = with_documents(entry.text, entry.documents, entry.excerpts)
            messages.append(ChatMessage("user", "\n\n".join([*unanswered, question])))
        elif answer := split_reasoning(entry.text)[1]:
            messages.append(ChatMessage("assistant", answer))
        elif entry.outcome.too_long and messages:
            messages.pop()
    return messages


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _around(line: str, word: str) -> str:
    line = " ".join(line.split())
    at = _folded(line).find(word)
    start = (
        0 if at + len(word) < _MATCH_CHARACTERS else line.find(" ", at - _MATCH_CHARACTERS // 3, at) + 1 or at
    )
    end = start + _MATCH_CHARACTERS
    return "…" * bool(start) + line[start:end] + "…" * (end < len(line))


class History:
    """For one thread. What it has written survives the end of the process, however that comes."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, nothing is kept."""
        self._db = sqlite3.connect(path or ":memory:")
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > HISTORY_FORMAT:
                raise PotluckError(ChatCode.NEWER_HISTORY(path=path))
            for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON"):
                self._db.execute(f"PRAGMA {pragma}")
            if steps := "".join(_MIGRATIONS[version:]):
                self._db.executescript(f"BEGIN; {steps} PRAGMA user_version = {HISTORY_FORMAT}; COMMIT;")
            self._db.create_function("folded", 1, _folded, deterministic=True)
            self.conversations()
            self.presets()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def conversations(self) -> list[Conversation]:
        rows = self._db.execute("SELECT details FROM conversations")
        return [msgspec.json.decode(details, type=Conversation) for (details,) in rows]

    def entries(self, conversation: str) -> list[Entry]:
        rows = self._db.execute(
            "SELECT role, text, outcome, details FROM entries WHERE conversation = ? ORDER BY position",
            [conversation],
        )
        return [_stored_entry(*row) for row in rows]

    def presets(self) -> dict[str, Preset]:
        rows = self._db.execute("SELECT name, details FROM presets")
        return {name: msgspec.json.decode(details, type=Preset) for name, details in rows}

    def save_preset(self, name: str, preset: Preset | None) -> None:
        """None deletes it."""
        with self._db:
            self._db.execute("DELETE FROM presets WHERE name = ?", [name])
            if preset:
                self._db.execute("INSERT INTO presets VALUES (?, ?)", [name, _json(preset)])

    def save(
        self, conversation: Conversation, first: int | None = None, entries: Sequence[Entry] = ()
    ) -> None:
        """With `first`, the entries replace all from that position on."""
        with self._db:
            self._db.execute(
                "INSERT INTO conversations VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET details = excluded.details",
                [conversation.id, _json(conversation)],
            )
            if first is not None:
                self._db.execute(
                    "DELETE FROM entries WHERE conversation = ? AND position >= ?", [conversation.id, first]
                )
                self._db.executemany(
                    "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)",
                    (
                        (conversation.id, position, e.role, e.text, _json(e.outcome), _details(e))
                        for position, e in enumerate(entries, first)
                    ),
                )

    def mark_suspect(self, faulty: Collection[str]) -> set[str]:
        """Returns the conversations that have a newly marked reply."""
        changed = set()
        with self._db:
            rows = self._db.execute(
                "SELECT conversation, position, role, text, outcome, details FROM entries "
                "WHERE role = 'assistant' AND instr(outcome || details, '\"unconfirmed\"')"
            )
            for conversation, position, *stored in rows.fetchall():
                if (marked := marked_suspect(entry := _stored_entry(*stored), faulty)) is not entry:
                    if entry.outcome.finish != "writing":  # which may yet be computed again
                        changed.add(conversation)
                    self._db.execute(
                        "UPDATE entries SET outcome = ?, details = ? WHERE conversation = ? AND position = ?",
                        [_json(marked.outcome), _details(marked), conversation, position],
                    )
        return changed

    def delete(self, conversation: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM conversations WHERE id = ?", [conversation])
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # which would still hold its text

    def search(self, text: str) -> set[str]:
        """The conversations that have each word somewhere, in any case."""
        found = {conversation.id: _folded(conversation.title) for conversation in self.conversations()}
        for word in _folded(text).split():
            rows = self._db.execute("SELECT conversation FROM entries WHERE instr(folded(text), ?)", [word])
            hits = {conversation for (conversation,) in rows}
            found = {key: title for key, title in found.items() if key in hits or word in title}
        return set(found)

    def matches(self, conversation: str, text: str) -> list[Match]:
        """The lines that have most of the words, in their order."""
        words, found = _folded(text).split(), []
        rows = self._db.execute(
            "SELECT position, text FROM entries WHERE conversation = ? ORDER BY 1", [conversation]
        )
        for position, message in rows:
            present = [word for folded in [_folded(message)] for word in words if word in folded]
            seen = dict.fromkeys(present, 0)
            for line in message.split("\n") if present else ():
                folded = _folded(line)
                if counts := {word: folded.count(word) for word in present if word in folded}:
                    word = max(counts, key=len)
                    found.append((len(counts), Match(position, _around(line, word), word, seen[word])))
                    seen = {word: before + counts.get(word, 0) for word, before in seen.items()}
        best = sorted(range(len(found)), key=lambda number: -found[number][0])[:_MATCHES_PER_CHAT]
        return [found[number][1] for number in sorted(best)]
