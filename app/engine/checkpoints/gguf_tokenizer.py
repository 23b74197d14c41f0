"""A tokenizer.json from GGUF's metadata, which has the tokens but only names the rule that splits text."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from app.errors import PotluckError
from app.messages.engine import EngineCode

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4
# Converters keep one end of a reply, and many models have several.
_STOPS = ("<|im_end|>", "<|eot_id|>", "<|endoftext|>", "<|end_of_text|>", "<|return|>", "<|call|>")

_CLITICS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_THREE_DIGITS = r"\p{N}{1,3}"


def _by_word(digits: str, letters: str = r"\p{L}") -> str:
    return rf"{_CLITICS}|{_LEAD}[{letters}]+|{digits}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{_SPACES}"


def _by_case(digits: str, clitics: str, after_signs: str, unless: str = "") -> str:
    upper, lower = (rf"[{case}\p{{Lm}}\p{{Lo}}\p{{M}}{unless}]" for case in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
    words = f"{_LEAD}{upper}*{lower}+{clitics}|{_LEAD}{upper}+{lower}*{clitics}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{after_signs}]*|{_SPACES}"


_RULES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("gpt-2", "olmo"), (_GPT2,)),
    **dict.fromkeys(("refact", "starcoder", "smollm"), (r"\p{N}", _GPT2)),
    **dict.fromkeys(
        ("llama3", "llama-v3", "llama-bpe", "falcon3", "glm4", "dbrx"), (_by_word(_THREE_DIGITS),)
    ),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), (_by_word(r"\p{N}"),)),
    "qwen35": (_by_word(r"\p{N}", r"\p{L}\p{M}"),),
    "gpt-4o": (_by_case(_THREE_DIGITS, f"{_CLITICS}?", "/"),),
    "tekken": (_by_case(r"\p{N}", "", "/"),),
    "kimi-k2": (r"\p{Han}+|" + _by_case(_THREE_DIGITS, f"{_CLITICS}?", "", r"&&[^\p{Han}]"),),
    "deepseek-v3": (
        _THREE_DIGITS,
        "[\u4e00-\u9fa5\u3040-\u30ff]+",
        rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}",
    ),
}
_COMPOSED = ("olmo", "qwen2", "deepseek-r1-qwen", "qwen35")  # their text is normalized first
_WHOLE_WORDS = ("llama3", "llama-v3", "llama-bpe", "falcon3", "glm4", "tekken", "gpt-4o", "kimi-k2")
_BEGIN = ("llama3", "llama-v3", "llama-bpe", "tekken")


class Vocabulary(msgspec.Struct):
    model: str
    tokens: list[str]
    token_type: list[int] = []
    pre: str = "default"
    merges: list[str] = []
    scores: list[float] = []
    add_bos_token: bool | None = None
    add_space_prefix: bool = True
    bos_token_id: int = -1
    eos_token_id: int = -1
    eot_token_id: int = -1
    eom_token_id: int = -1
    unknown_token_id: int = -1
    padding_token_id: int = -1

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Vocabulary":
        prefix = "tokenizer.ggml."
        fields = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
        # The converter takes Granite's rule for Refact's, which differs on spaces before a digit.
        if (metadata.get("general.architecture"), fields.get("pre")) == ("granitemoe", "refact"):
            fields["pre"] = "gpt-2"
        try:
            return msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise PotluckError(EngineCode.GGUF_NO_TOKENIZER(reason=error)) from None

    def _text(self, number: int) -> str | None:
        return self.tokens[number] if 0 <= number < len(self.tokens) else None

    def special_tokens(self) -> dict[str, str | None]:
        numbers = self.bos_token_id, self.eos_token_id, self.unknown_token_id, self.padding_token_id
        return dict(
            zip(("bos_token", "eos_token", "unk_token", "pad_token"), map(self._text, numbers), strict=True)
        )

    def stop_tokens(self) -> list[int]:
        kinds = zip(self.tokens, self.token_type, strict=False)
        named = [number for number, (text, kind) in enumerate(kinds) if kind == _CONTROL and text in _STOPS]
        return [self.eos_token_id, self.eot_token_id, self.eom_token_id, *named]

    def tokenizer_file(self) -> dict[str, Any]:
        if self.model not in ("gpt2", "llama") or (self.model == "gpt2" and self.pre not in _RULES):
            raise PotluckError(EngineCode.GGUF_TOKENIZER_UNKNOWN(model=self.model, rule=self.pre))
        numbers = {text: number for number, text in reversed(list(enumerate(self.tokens)))}
        try:
            tokenizer = self._byte_level(numbers) if self.model == "gpt2" else self._sentence_piece(numbers)
        except Exception as error:  # the package raises nothing more specific
            raise PotluckError(EngineCode.GGUF_NO_TOKENIZER(reason=error)) from None
        kinds = zip(self.tokens, self.token_type, strict=False)
        tokenizer.add_tokens(
            [
                AddedToken(text, special=kind != _USER_DEFINED, normalized=False)
                for text, kind in kinds
                if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
            ]
        )
        usually = self.model == "llama" or self.pre in _BEGIN
        if (usually if self.add_bos_token is None else self.add_bos_token) and (
            first := self._text(self.bos_token_id)
        ):
            marker = {"id": "begin", "ids": [self.bos_token_id], "tokens": [first]}
            tokenizer.post_processor = processors.TemplateProcessing("begin $A", special_tokens=[marker])
        file: dict[str, Any] = json.loads(tokenizer.to_str())
        return file

    def _byte_level(self, numbers: dict[str, int]) -> Tokenizer:
        merges = [(left, right) for left, _, right in (merge.partition(" ") for merge in self.merges)]
        tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=self.pre in _WHOLE_WORDS))
        if self.pre in _COMPOSED:
            tokenizer.normalizer = normalizers.NFC()
        splits = [pre_tokenizers.Split(Regex(rule), "isolated") for rule in _RULES[self.pre]]
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.Sequence([*splits, as_bytes]),
            decoders.ByteLevel(),
        )
        return tokenizer

    def _sentence_piece(self, numbers: dict[str, int]) -> Tokenizer:
        """It has scores instead of merges: any two tokens join if that makes a token, the best first."""
        ranked = sorted(zip(self.scores, self.tokens, strict=True), key=lambda pair: -pair[0])
        pairs = ((text[:cut], text[cut:]) for _, text in ranked for cut in range(1, min(len(text), 256)))
        merges = [pair for pair in pairs if pair[0] in numbers and pair[1] in numbers]
        unknown = self._text(self.unknown_token_id) or self.tokens[0]
        tokenizer = Tokenizer(
            models.BPE(numbers, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
        )
        spaces = [normalizers.Prepend("\u2581")] * self.add_space_prefix + [
            normalizers.Replace(" ", "\u2581")
        ]
        tokenizer.normalizer = normalizers.Sequence(spaces)
        steps = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * self.add_space_prefix)
        return tokenizer
