"""Templates and stop tokens, through the commands."""

import json

import pytest

from app.control import commands
from app.schema.completions import CompletionRequest, Dialogue, Turn
from tests.support.checkpoints import TEMPLATE, byte_tokenizer, make_checkpoint
from tests.support.ggufs import write_granite
from tests.support.in_process import failure, potluck, potluck_json

ASK = ("--prompt", "Hi", "--max-tokens", 2, "--temperature", 0)


def without_template(writer):
    del writer.kv_data[0]["tokenizer.chat_template"]


def test_a_model_without_a_template_is_given_one_and_keeps_its_root(nodes, tmp_path):
    home, bare = nodes("pc").home, write_granite(tmp_path / "bare.gguf", edit=without_template)
    root = potluck_json(home, "add", bare, "--name", "my model")["root"]
    assert "`potluck add 'my model' --chat-template FILE`" in failure(home, "chat", "my model", *ASK)

    potluck_json(home, "add", write_granite(tmp_path / "whole.gguf"))
    expected = potluck_json(home, "chat", "whole", *ASK)["logits_sha256"]
    (saved := tmp_path / "chat_template.jinja").write_text(TEMPLATE, "utf-16", newline="\r\n")
    assert potluck_json(home, "add", "my model", "--chat-template", saved)["root"] == root
    assert potluck_json(home, "chat", "my model", *ASK)["logits_sha256"] == expected

    original = tmp_path / "original"
    original.mkdir()
    (original / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": "{{ messages[0].content }}"})
    )
    assert potluck_json(home, "add", bare, "--chat-template", original)["root"] == root
    assert potluck_json(home, "chat", "bare", *ASK)["prompt_tokens"] == len("Hi")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("Modelfile", "{{ .System }} {{ .Prompt }}", "cannot be read as Jinja"),
        ("README.md", "A model.", "not a chat template"),
        ("config.json", "{}", "not a chat template"),
        pytest.param("other.gguf", "GGUF" * 200_000, "not a chat template", id="weights"),
    ],
)
def test_a_file_that_is_no_template_is_refused_before_anything_is_added(moe, tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    assert complaint in failure(tmp_path / "home", "add", moe, "--chat-template", tmp_path / name)
    assert not potluck_json(tmp_path / "home", "models")["models"]


def test_think_reaches_the_template_or_is_said_not_to(nodes, moe):
    node = nodes("pc")
    thinker = make_checkpoint(node.home / "thinker")
    (thinker / "chat_template.jinja").write_text("{{ messages[0].content }}{{ enable_thinking }}")
    node.add(thinker)
    for flags, prompt in (((), "Hi"), (("--think", "on"), "HiTrue"), (("--think", "off"), "HiFalse")):
        assert potluck_json(node.home, "chat", "thinker", *ASK, *flags)["prompt_tokens"] == len(prompt)
    node.add(moe)
    done = potluck(node.home, "chat", "tiny", *ASK, "--think", "off")
    assert done.returncode == 0 and "no switch for thinking" in done.stderr
    assert "--think needs" in potluck(node.home, "chat", "tiny", *ASK, "--raw", "--think", "on").stderr


def test_a_gguf_stops_at_an_end_of_message_that_its_metadata_does_not_name(nodes, tmp_path):
    def like_llama(writer):
        del writer.kv_data[0]["tokenizer.ggml.tokens"]
        writer.add_token_list([*map(byte_tokenizer().id_to_token, range(256)), "<|eom_id|>", "<|end|>"])

    node = nodes("pc")
    node.add(write_granite(tmp_path / "llama.gguf", edit=like_llama))
    request = CompletionRequest(Dialogue([Turn("user", "Hi")]), max_tokens=5, logit_bias={256: 100})
    end = node.call(commands.Complete("llama", request))
    assert (end.finish, end.tokens) == ("stop", 0)
