"""The next-token head computes what vLLM's `Qwen3_5MultiTokenPredictor` and llama.cpp's `graph_mtp` do.

With several streams the reference follows SGLang, which norms them as one. The head's layer and last norm
run here as an ordinary model of one layer, whose family other tests hold against transformers.
"""

import numpy as np
import pytest

from app.engine.acceptance import open_checkpoint
from app.engine.checkpoints.mtp import MtpCheckpoint
from app.engine.drafting.mtp import MtpDrafter
from app.engine.families.qwen_mtp import MTP_FAMILIES
from app.engine.kernels.buffers import Activations
from app.engine.pack import Pack, tensor_path
from app.engine.packing import Packer
from app.engine.stage import fill_stream
from app.engine.state import KVCache, Step, Workspace
from tests.support.loaded import Loaded
from tests.support.mtp import ARCHITECTURES, with_head

TOKENS = np.random.default_rng(0).integers(0, 256, 30).tolist()


def listening_head(path, model):
    """The head in the checkpoint at `path`, and the session whose states it gets."""
    whole = Packer(open_checkpoint(path), None)
    packer = Packer(MtpCheckpoint(whole.checkpoint, whole.family, whole.config, whole.stored), "q8")
    assert set(packer.formats.values()) == {"q8", "f32"}
    tensors = {
        s.name: np.frombuffer(b"".join(packer.convert(s, model.kernels)), np.uint8) for s in packer.specs
    }
    sizes = {tensor_path(name): size for name, size in packer.sizes.items()}
    head, session = MtpDrafter(Pack(packer.description(), sizes, MTP_FAMILIES), tensors), model.session()
    head.attach(session, model.kernels, lambda: None)
    return head, session


def reference(weights, one_layer, states, tokens):
    """The last row's logits, and the state that the next row reads."""

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) * (1 + weights[f"{name}.weight"])

    shape, (kernels, experts) = one_layer.pack.shape, one_layer.using()
    embedded = norm(weights["model.embed_tokens.weight"][tokens], "mtp.pre_fc_norm_embedding")
    hidden = norm(states, "mtp.pre_fc_norm_hidden")
    if has_one_stream := "mtp.fc.weight" in weights:
        x = np.hstack([embedded, hidden]) @ weights["mtp.fc.weight"].T
    else:
        x = hidden.reshape(len(tokens), -1, shape.width) @ weights["mtp.fc_hidden.weight"].T
        x += (embedded @ weights["mtp.fc_embedding.weight"].T)[:, None]
    model, work, kv = one_layer.pack.model(one_layer.tensors), Workspace(shape), KVCache(shape, [0])
    logits = Activations(len(tokens), shape.vocabulary)
    output = one_layer.through_stage(range(1), x.astype(np.float32).tobytes())
    fill_stream(work, len(tokens), 1, output)
    model.ends.predict(Step(kernels, work, kv, experts, 0, len(tokens)), logits)
    last = np.frombuffer(output, np.float32).reshape(len(tokens), -1)[-1]
    return logits.values[-1, : shape.vocabulary], norm(last, "mtp.norm") if has_one_stream else last


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_head_of_a_checkpoint_or_a_gguf_file_agrees_with_the_reference(tmp_path, architecture):
    converted, alone = with_head(architecture)
    folder, weights = converted.save_original(tmp_path / "model"), converted.original
    model, one_layer = Loaded(folder), Loaded(alone.save_original(tmp_path / "alone"))
    session, states = model.session(), []
    session.on_states = lambda _, rows: states.extend(rows)
    session.feed(TOKENS, *model.using())
    states = np.array(states)
    if "model.norm.weight" in weights:
        states *= (1 + weights["model.norm.weight"]) / np.sqrt(
            np.mean(states**2, axis=1, keepdims=True) + 1e-5
        )
    heads, errors = (
        [listening_head(path, model) for path in (folder, converted.write(tmp_path / "m.gguf"))],
        [],
    )
    for confirmed in (9, 12, 13, 25):
        for _, session in heads:  # which runs on into wrong guesses, as a verified batch does
            session.feed_guesses([*TOKENS[len(session.tokens) : confirmed - 1], 1, 2], 2, *model.using())
            del session.tokens[-2:]
        inputs = states[: confirmed - 1]
        for guesses in range(3):
            tokens = TOKENS[: confirmed + guesses]
            expected, state = reference(weights, one_layer, inputs, tokens[1:])
            inputs = np.vstack([inputs, state])
            found, from_gguf = (head.logits(tokens, guesses) for head, _ in heads)
            np.testing.assert_allclose(from_gguf, found, atol=0.1)
            errors.append(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    # The reference rounds at other places. That sometimes tips a random router, and changes a row by more.
    assert np.percentile(errors, 75) < 0.08, np.percentile(errors, [0, 75])


def test_after_another_conversation_the_head_guesses_as_a_fresh_one(tmp_path):
    folder = with_head("qwen35")[0].save_original(tmp_path / "model")
    model = Loaded(folder)

    def guess_after(head, session, prompt):
        head.begin(prompt)
        session.feed(prompt[session.rewind_to(prompt) :], *model.using())
        head.logits([*prompt, 5, 6], 1)
        return head.logits([*prompt, 5, 7, 8], 2).tobytes()

    used = listening_head(folder, model)
    for prompt in (TOKENS, TOKENS[:20] + TOKENS, TOKENS[:20] + TOKENS * 2, TOKENS[::-1]):
        assert guess_after(*used, prompt) == guess_after(*listening_head(folder, model), prompt)
