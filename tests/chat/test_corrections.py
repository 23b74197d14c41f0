"""What a pack lacks is put right when it is loaded."""

import msgspec
import pytest

from app.chat.prompt import ChatPrompt
from app.chat.tokenizer import ChatTokenizer
from app.engine.chat_config import ChatFile
from app.schema.completions import Dialogue, Turn
from tests.support.checkpoints import byte_tokenizer

BEGIN = "<|begin_of_text|>"
ROLES = "{% for m in messages %}{{ m.role.title() }}: {{ m.content }}<|eot_id|>{% endfor %}Assistant: "


def loaded(template, special, ordinary=(), family="llama"):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens(list(ordinary))
    chat = msgspec.json.encode(ChatFile(template, {"bos_token": BEGIN}, []))
    return ChatTokenizer(tokenizer.to_str().encode(), chat, 300, family)


@pytest.mark.parametrize(
    ("template", "special", "ordinary", "stops"),
    [
        (
            "Llama",
            ["<|eom_id|>", "<|eot_id|>", "<|python_tag|>"],
            [],
            {"<|eom_id|>", "<|eot_id|>", "<|end|>"},
        ),
        ("Hermes", [], ["<|im_end|>"], {"<|im_end|>", "<|end|>"}),
        ("Qwen", ["<|endoftext|>"], ["</s>"], {"<|end|>"}),
        ("gpt-oss", ["<|channel|>", "<|return|>", "<|call|>"], [], {"<|return|>", "<|call|>"}),
        ("<|observation|>", ["<|user|>", "<|observation|>"], [], {"<|user|>", "<|observation|>", "<|end|>"}),
        ("Phi <|user|>", ["<|user|>"], [], {"<|end|>"}),
        (None, ["<|im_end|>"], [], set()),
    ],
)
def test_tokens_that_end_a_turn_stop_a_reply(template, special, ordinary, stops):
    tokenizer = loaded(template, special, ordinary)
    assert set(map(tokenizer.piece, tokenizer.stop_tokens)) == stops


@pytest.mark.parametrize(
    ("family", "template", "begins"),
    [
        ("bitnet", ROLES, BEGIN),
        ("bitnet", "{{ bos_token }}" + ROLES, BEGIN),
        ("bitnet", "{{ bos_token }}Human: {{ messages[0].content }}\n\nBITNETAssistant: ", BEGIN),
        ("llama", ROLES, ""),
    ],
)
def test_bitnet_is_prompted_as_its_publisher_does(family, template, begins):
    tokenizer = loaded(template, [BEGIN, "<|eot_id|>"], family=family)
    tokens = tokenizer.encode_written(ChatPrompt(Dialogue([Turn("user", "Hi")]), tokenizer.template).write)
    assert tokenizer.decode(tokens, with_special=True) == f"{begins}User: Hi<|eot_id|>Assistant: "
