"""The same source gives the same root, the same logits and the same seeded reply."""

import functools

import pytest
from gguf import GGMLQuantizationType as Kind

from tests.support.families import RELEASED_CASES
from tests.support.quantized_ggufs import write_quantized_llama
from tests.support.releases import CURRENT

SEEDED = "--system", "Be brief.", "--prompt", "안녕, what shall I bring?", "--max-tokens", 12, "--seed", 7


@pytest.fixture(scope="module")
def commands(release, tmp_path_factory):
    """The release's command and the current one. Each has a running node, which saves starting one."""
    old, new = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    with release.serve(old, "--ram", 0), CURRENT.serve(new, "--ram", 0):
        yield functools.partial(release.potluck_json, old), functools.partial(CURRENT.potluck_json, new)


def outcome(command, *source):
    added = command("add", *source)
    reply = command("chat", added["root"], *SEEDED, "--threads", 1)
    assert reply["tokens"]
    return added["root"], added["bytes"], reply["logits_sha256"], reply["tokens"], reply["text"]


@pytest.mark.parametrize("precision", ["q8", "q4"])
@pytest.mark.parametrize("case", RELEASED_CASES)
def test_a_checkpoint_packs_and_runs_alike(commands, families, case, precision):
    old, new = (outcome(command, families[case], "--precision", precision) for command in commands)
    assert new == old


# A type that a release widened, like IQ4_XS, may get a new root when it is added anew.
@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "TQ2_0"])
def test_a_gguf_file_packs_and_runs_alike(commands, tmp_path, kind):
    file = write_quantized_llama(tmp_path / f"{kind}.gguf", Kind[kind])
    old, new = (outcome(command, file) for command in commands)
    assert new == old
