"""A tokenizer.json from GGUF's metadata, which has the tokens but only names the rule that splits text."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from app.engine.checkpoints.gguf_pretokenizers import RULES, rule_name
from app.errors import PotluckError
from app.messages.engine import EngineCode

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4
# llama.cpp's converter names one token that ends a reply, and many models have several.
_STOPS = ("<|im_end|>", "<|eot_id|>", "<|endoftext|>", "<|end_of_text|>", "<|return|>", "<|call|>")
# Special in Gemma's own tokenizers, but not in every GGUF file.
_GEMMA_MARKS = re.compile(
    r'<(start|end)_of_turn>|<\|(channel|tool_call|tool_response|"\|)>|<(channel|tool_call|tool_response)\|>'
)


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
    eos_token_ids: list[int] = []  # Ollama's
    eot_token_id: int = -1
    eom_token_id: int = -1
    unknown_token_id: int = -1
    padding_token_id: int = -1
    architecture: str = ""  # the model's

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Vocabulary":
        prefix = "tokenizer.ggml."
        fields = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
        try:
            vocabulary = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise PotluckError(EngineCode.GGUF_NO_TOKENIZER(reason=error)) from None
        architecture = vocabulary.architecture = str(metadata.get("general.architecture"))
        if architecture in ("gemma3", "gemma4") and vocabulary.model in ("llama", "gemma4"):
            vocabulary.add_space_prefix = fields.get("add_space_prefix") is True  # Ollama does not say so
            vocabulary._correct_gemma()
        if vocabulary.model == "gpt2":
            vocabulary.pre = rule_name(vocabulary.pre, architecture, vocabulary.tokens)
        return vocabulary

    def _correct_gemma(self) -> None:
        kinds = zip(self.tokens, self.token_type, strict=False)
        self.token_type = [_CONTROL if _GEMMA_MARKS.fullmatch(text) else kind for text, kind in kinds]
        if self.architecture == "gemma4":
            self.model = "gemma4" if self.merges else self.model  # Ollama calls it llama
            self.add_bos_token = True  # the first conversions deny it

    def check(self) -> None:
        if self.model not in ("gpt2", "llama", "gemma4") or (self.model == "gpt2" and self.pre not in RULES):
            raise PotluckError(EngineCode.GGUF_TOKENIZER_UNKNOWN(model=self.model, rule=self.pre))
        if self.model == "llama" and len(self.scores) != len(self.tokens):
            raise PotluckError(EngineCode.GGUF_INCOMPLETE(reason="tokenizer.ggml.scores"))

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
        return [self.eos_token_id, self.eot_token_id, self.eom_token_id, *self.eos_token_ids, *named]

    def tokenizer_file(self) -> dict[str, Any]:
        self.check()
        numbers = {text: number for number, text in reversed(list(enumerate(self.tokens)))}
        try:
            tokenizer = self._byte_level(numbers) if self.model == "gpt2" else self._sentence_piece(numbers)
        except Exception as error:  # the package raises nothing more specific
            raise PotluckError(EngineCode.GGUF_NO_TOKENIZER(reason=error)) from None
        kinds = zip(self.tokens, self.token_type, strict=False)
        tokenizer.add_tokens(
            [
                AddedToken(
                    text, special=kind != _USER_DEFINED, normalized=False, rstrip=self._takes_spaces(text)
                )
                for text, kind in kinds
                if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
            ]
        )
        usually = self.model != "gpt2" or RULES[self.pre].begins
        if (usually if self.add_bos_token is None else self.add_bos_token) and (
            first := self._text(self.bos_token_id)
        ):
            marker = {"id": "begin", "ids": [self.bos_token_id], "tokens": [first]}
            tokenizer.post_processor = processors.TemplateProcessing("begin $A", special_tokens=[marker])
        file: dict[str, Any] = json.loads(tokenizer.to_str())
        return file

    def _takes_spaces(self, token: str) -> bool:
        """Phi-3's marks swallow the white space after them, which GGUF cannot state."""
        is_phi3 = (self.architecture, self.model) == ("phi3", "llama")
        return is_phi3 and token not in ("<unk>", "<s>", "<|endoftext|>")

    def _listed_merges(self, numbers: dict[str, int]) -> list[tuple[str, str]]:
        """A vocabulary that has been cut down may keep merges of tokens that are gone."""
        pairs = (merge.partition(" ") for merge in self.merges)
        return [(a, b) for a, _, b in pairs if a in numbers and b in numbers and a + b in numbers]

    def _byte_level(self, numbers: dict[str, int]) -> Tokenizer:
        rule, merges = RULES[self.pre], self._listed_merges(numbers)
        tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=rule.whole_words))
        if rule.nfc:
            tokenizer.normalizer = normalizers.NFC()
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in rule.splits]
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.Sequence([*splits, as_bytes]),
            decoders.ByteLevel(),
        )
        return tokenizer

    def _merges_by_score(self, numbers: dict[str, int]) -> list[tuple[str, str]]:
        """In SentencePiece, any two tokens join if that makes a token, the best score first."""
        ranked = sorted(zip(self.scores, self.tokens, strict=True), key=lambda pair: -pair[0])
        pairs = ((text[:cut], text[cut:]) for _, text in ranked for cut in range(1, min(len(text), 256)))
        return [pair for pair in pairs if pair[0] in numbers and pair[1] in numbers]

    def _sentence_piece(self, numbers: dict[str, int]) -> Tokenizer:
        merges = self._listed_merges(numbers) if self.model == "gemma4" else self._merges_by_score(numbers)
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
