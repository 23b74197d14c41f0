"""Between text and a model's tokens."""

import contextlib
import functools
import random
import re
import secrets
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from app.chat.corrections import ALWAYS_BEGIN, corrected_template, turn_ends
from app.chat.template import ChatTemplate
from app.engine.chat_config import ChatFile, load_tokenizer
from app.errors import InputError, PotluckError
from app.messages.chat import ChatCode
from app.schema.requests import MAX_TEXT_CHARACTERS

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_INCOMPLETE = "\ufffd"
_CONTEXT_TOKENS = 8
# A text that is longer than all samples together is judged from them, before it is tokenized.
_SAMPLES, _SAMPLE_CHARACTERS = 128, 500
_MIDDLE = range(100, 350)  # of a sample; at its ends, a long token may have been cut into many
_FAR_BEYOND = 2  # times the context, which leaves room for the estimate's error
# A byte-level vocabulary writes a visible byte as itself, and the others as the characters from 256 on.
_VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {chr(256 + n): byte for n, byte in enumerate(_HIDDEN)}


def read_chat_file(data: bytes) -> ChatFile:
    try:
        return msgspec.json.decode(data, type=ChatFile)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise PotluckError(ChatCode.MALFORMED_CHAT_FILE(reason=error)) from None


def _by_first(pieces: Iterable[str]) -> dict[str, list[str]]:
    """What follows each first character."""
    rests: dict[str, list[str]] = {}
    for piece in pieces:
        rests.setdefault(piece[:1], []).append(piece[1:])
    return rests


def _any_of(pieces: Collection[str], depth: int = 32) -> str:
    """A pattern for the longest that matches. As a flat list, thousands would all be tried at each `<`."""
    if len(pieces) < 16 or not depth:
        choices = list(map(re.escape, sorted(pieces, key=len, reverse=True)))
    else:
        branches = sorted(_by_first(pieces).items(), reverse=True)  # so the empty one comes last
        choices = [re.escape(first) + _any_of(rests, depth - 1) for first, rests in branches]
    return f"(?:{'|'.join(choices)})" if choices else "(?!)"


class FarTooLongError(InputError):
    def __init__(self, tokens: int, context: int) -> None:
        count = round(tokens, 2 - len(str(tokens)))
        super().__init__(ChatCode.FAR_TOO_MANY_TOKENS(count=count, limit=context), "context_length_exceeded")
        self.tokens = tokens


class ChatTokenizer:
    def __init__(
        self,
        tokenizer_file: bytes,
        chat_file: bytes,
        vocabulary: int,
        family: str = "",
        template: str = "",
        context: int = sys.maxsize,
    ) -> None:
        """`template` is one that the owner gave, in place of the pack's."""
        chat, self._context = read_chat_file(chat_file), context
        self._tokenizer, self.vocabulary = load_tokenizer(tokenizer_file, vocabulary), vocabulary
        self._encoding = threading.Lock()  # a prompt switches how the tokenizer reads special tokens
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token.content: number for number, token in added.items() if token.special}
        self._any_special = re.compile(f"({_any_of(self._special)})")
        # The first character of each spelling, even of one within another.
        starts = (
            f"{re.escape(first)}(?={_any_of(rests)})" for first, rests in _by_first(self._special).items()
        )
        self._special_start = re.compile("|".join(starts) or "(?!)")
        source = template or corrected_template(chat.template or "", family)
        self.template = ChatTemplate(source, chat.special_tokens) if source else None
        ends = map(self._tokenizer.token_to_id, turn_ends(source, self._special))
        self.stop_tokens = frozenset([*chat.stop_tokens, *(token for token in ends if token is not None)])
        begin = chat.special_tokens.get("bos_token", "") if family in ALWAYS_BEGIN else ""
        self._begin = [self._special[begin]] if begin in self._special else []

    @contextlib.contextmanager
    def _reading(self, as_spelled: bool) -> Iterator["Tokenizer"]:
        """Use only its methods for batches, since `encode` lets no other thread of the node run."""
        with self._encoding:
            self._tokenizer.encode_special_tokens = as_spelled
            yield self._tokenizer

    def _encode_each(
        self, texts: list[str], add_special_tokens: bool = False, as_spelled: bool = False
    ) -> list[list[int]]:
        with self._reading(as_spelled) as tokenizer:
            encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        return [encoding.ids for encoding in encodings]

    def check_length(self, text: str, as_spelled: bool = False) -> None:
        """Refuses a text far beyond the context. Tokenizing it would take seconds, and gigabytes."""
        if (stretch := len(text) // _SAMPLES) <= _SAMPLE_CHARACTERS:
            return
        chance = random.Random(len(text))
        starts = [n * stretch + chance.randrange(stretch - _SAMPLE_CHARACTERS) for n in range(_SAMPLES)]
        with self._reading(as_spelled) as tokenizer:
            cut = [text[start : start + _SAMPLE_CHARACTERS] for start in starts]
            samples = tokenizer.encode_batch(cut, add_special_tokens=False)
        counted = sum(start in _MIDDLE for sample in samples for start, _ in sample.offsets)
        if (tokens := counted * len(text) // (_SAMPLES * len(_MIDDLE))) > _FAR_BEYOND * self._context:
            raise FarTooLongError(tokens, self._context)

    def _check_size(self, text: str) -> None:
        self.check_length(text)
        if len(text) > MAX_TEXT_CHARACTERS:
            raise PotluckError(ChatCode.TOO_MANY_CHARACTERS(limit=MAX_TEXT_CHARACTERS))

    def _with_weights(self, tokens: list[int]) -> list[int]:
        if max(tokens, default=0) >= self.vocabulary:
            raise PotluckError(ChatCode.TOKEN_WITHOUT_WEIGHTS())
        return tokens

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        self._check_size(text)
        return self._with_weights(self._encode_each([text], add_special_tokens)[0])

    def encode_written(self, write: Callable[[Callable[[str], str]], str]) -> list[int]:
        """`write` makes the prompt, and passes each text that must stay text through its argument.

        A message that spells a special token thus gets the spelling, and cannot end or forge a turn.
        """
        tokens = self._encode_written(write)
        return tokens if tokens[:1] == self._begin else self._begin + tokens

    def _encode_written(self, write: Callable[[Callable[[str], str]], str]) -> list[int]:
        separator = secrets.token_hex(8)
        written = write(lambda text: self._special_start.sub(lambda first: first[0] + separator, text))
        if separator not in written:
            return self.encode(written, add_special_tokens=False)
        pieces = [piece.replace(separator, "") for piece in self._any_special.split(written)]
        self._check_size("".join(pieces))
        texts = self._encode_each(pieces[::2], as_spelled=True)
        tokens = texts[0]
        for special, text in zip(pieces[1::2], texts[1:], strict=True):
            tokens += [self._special[special], *text]
        return self._with_weights(tokens)

    def piece(self, token: int) -> str:
        """As the vocabulary spells it."""
        return str(self._tokenizer.id_to_token(token) or "")

    def is_special(self, piece: str) -> bool:
        return piece in self._special

    def has_token(self, piece: str) -> bool:
        return self._tokenizer.token_to_id(piece) is not None

    def special_tokens_besides(self, pieces: Sequence[str]) -> list[int]:
        return [n for piece, n in self._special.items() if piece not in pieces and n < self.vocabulary]

    def spell(self, tokens: Sequence[int]) -> list[bytes]:
        """The bytes of each, which may be a part of a character. A special token gives its name."""
        anchor, start = self._anchor
        return [self._bytes_of(token, self.decode([*anchor, token])[start:]) for token in tokens]

    @functools.cached_property
    def _anchor(self) -> tuple[Sequence[int], int]:
        """Tokens to decode in front, since a first token may lose its space, and their text's length."""
        tokens = self.encode("a", add_special_tokens=False)
        return tokens, len(self.decode(tokens))

    def _bytes_of(self, token: int, text: str) -> bytes:
        piece = self.piece(token)
        if _INCOMPLETE in text and (byte := re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", piece)):
            return bytes.fromhex(byte[1])
        if _INCOMPLETE in text and _BYTE_OF.keys() >= set(piece):
            return bytes(map(_BYTE_OF.__getitem__, piece))
        return (text or piece).encode()

    def decode(self, tokens: Sequence[int], with_special: bool = False) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=not with_special))


def unfinished_length(text: str, wholes: Sequence[str]) -> int:
    """The length of the longest end of the text that one of `wholes` begins with."""
    longest = min(len(text), max(map(len, wholes), default=0))
    return next((n for n in range(longest, 0, -1) if any(w.startswith(text[-n:]) for w in wholes)), 0)


class TextStream:
    """Gives out a reply's text as its tokens come, holding back any character that is not yet whole.

    One that the end of the reply cuts off is never given out.
    """

    def __init__(self, tokenizer: ChatTokenizer, context: Sequence[int] = ()) -> None:
        """`context` is text that the reply continues, since a first token may lose its space."""
        self._tokenizer = tokenizer
        self._window = list(context[-_CONTEXT_TOKENS:])
        self._given = len(tokenizer.decode(self._window))  # characters of the window's text
        self._held = 0  # tokens at the window's end

    def push(self, token: int) -> str:
        self._window.append(token)
        self._held += 1
        text = self._tokenizer.decode(self._window)
        if text.endswith(_INCOMPLETE):
            whole = text.rstrip(_INCOMPLETE)
            fresh, self._given = whole[self._given :], max(self._given, len(whole))
            return fresh
        fresh = text[self._given :]
        if fresh:
            self._window, self._held = self._window[-self._held :], 0
            self._given = len(self._tokenizer.decode(self._window))
        return fresh
