"""How likely a model found a token, and which it found likeliest."""

import re

from app.chat.tokenizer import ChatTokenizer
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.sampling import likeliest, log_probability
from app.schema.results import TokenLogprobs

# A byte-level vocabulary writes a visible byte as itself, and the others as the characters from 256 on.
_VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {chr(256 + n): byte for n, byte in enumerate(_HIDDEN)}


class LogprobReporter:
    def __init__(self, tokenizer: ChatTokenizer, alternatives: int) -> None:
        self._tokenizer, self._alternatives = tokenizer, alternatives
        self._anchor = tokenizer.encode("a", add_special_tokens=False)  # a first token may lose its space

    def bytes_of(self, token: int) -> bytes:
        """A token may hold a part of a character."""
        decode, piece = self._tokenizer.decode, self._tokenizer.piece(token)
        text = decode([*self._anchor, token])[len(decode(self._anchor)) :]
        if "\ufffd" in text and (byte := re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", piece)):
            return bytes.fromhex(byte[1])
        if "\ufffd" in text and _BYTE_OF.keys() >= set(piece):
            return bytes(map(_BYTE_OF.__getitem__, piece))
        return (text or piece).encode()

    def report(self, kernels: Kernels, logits: Floats, token: int) -> TokenLogprobs:
        best = int(logits.argmax())
        base = log_probability(kernels, logits, best)
        top = likeliest(logits, self._alternatives).tolist() if self._alternatives else []

        def rated(number: int) -> tuple[bytes, float]:
            return self.bytes_of(number), float(logits[number] - logits[best]) + base

        return TokenLogprobs(*rated(token), [rated(number) for number in top])
