"""The installed apps use what came after release 0.1, and so every library that was added for it."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from gguf import GGMLQuantizationType as Kind

from tests.installers.constants import GREEDY
from tests.installers.pcs import SETUP, DebianPc, WindowsPc
from tests.support.documents import ANSWER, DOCUMENTS, FACT_PAGE, HANDBOOK, QUESTION
from tests.support.families import make_family
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.quantized_ggufs import write_quantized_llama
from tests.support.real_models import SMOL

SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "is_capital": {"type": "boolean"}},
    "required": ["city", "is_capital"],
    "additionalProperties": False,
}
ASK_UNDER_A_SCHEMA = """
import json, sys
from openai import OpenAI
key, model, schema = sys.argv[1:]
reply = OpenAI(base_url="http://127.0.0.1:41580/v1", api_key=key).chat.completions.create(
    model=model,
    messages=[{"role": "user", "content": "Name a city in France."}],
    response_format={"type": "json_schema", "json_schema": {"name": "city", "schema": json.loads(schema)}},
    temperature=0,
)
print(reply.choices[0].message.content)
"""


@pytest.fixture
def windows_pc(lab, tmp_path):
    (pc := WindowsPc(lab, tmp_path / "wine")).run(SETUP, "/S")
    return pc


@pytest.fixture
def debian_pc(lab, debian):
    return DebianPc(lab, debian)


@pytest.fixture(params=["windows_pc", "debian_pc"])
def pc(request):
    return request.getfixturevalue(request.param)


def test_two_apps_pair_and_run_a_model_together(windows_pc, debian_pc, checkpoints, tmp_path):
    for pc in (debian_pc, windows_pc):
        pc.potluck("set", "audience", "network")
        pc.potluck("set", "when_busy", "on")  # both PCs are one machine
        pc.start(pc.app)
        pc.await_app()
    gives = "--ram", "110MB"  # which is too little for the model
    with ThreadPoolExecutor() as threads:
        adding = threads.submit(debian_pc.potluck, "pool", "add", *gives, typed="yes\n")
        windows_pc.potluck("pool", "join", *gives, typed="yes\n")
        adding.result()
    for pc in (debian_pc, windows_pc):
        eventually(
            lambda pc=pc: [it["online"] and it["paired"] for it in pc.potluck("pool")["pcs"][1:]] == [True]
        )

    root = debian_pc.potluck("add", SMOL, "--together")["root"]
    assert potluck_json(tmp_path / "alone", "add", SMOL)["root"] == root
    expected = potluck_json(tmp_path / "alone", "chat", root, *GREEDY)["logits_sha256"]
    for pc in (debian_pc, windows_pc):
        (share,) = pc.potluck("status")["shares"]
        assert 0 < len(share["layers"]) < share["all_layers"]
        reply = pc.potluck("chat", SMOL, *GREEDY, "--split", "layers", "--ram", "100MB")
        assert (reply["logits_sha256"], reply["peers_used"]) == (expected, 1)
        pc.desktop.await_window()
        pc.desktop.press("ctrl+3")
        pc.desktop.photograph(f"{pc.system}-paired")


def test_documents_schemas_formulas_and_the_report(pc, checkpoints, tmp_path):
    pc.potluck("add", SMOL)
    greedy = "--temperature", 0, "--max-tokens", 30
    reply = pc.potluck("chat", SMOL, "--file", pc.given(HANDBOOK), "--prompt", QUESTION, *greedy)
    assert ANSWER in reply["text"] and {excerpt["page"] for excerpt in reply["excerpts"]} == {FACT_PAGE}

    (old_text := tmp_path / "old.txt").write_text(
        "김치찌개와 잡채를 가져오세요. 보리차도 좋습니다.\n" * 4, "cp949"
    )
    potluck_json(tmp_path / "linux", "add", SMOL)
    for document in (DOCUMENTS / "korean.docx", old_text):
        words = "chat", SMOL, "--prompt", "What is this?", "--temperature", 0, "--max-tokens", 1, "--file"
        expected = potluck_json(tmp_path / "linux", *words, document)["logits_sha256"]
        assert pc.potluck(*words, pc.given(document))["logits_sha256"] == expected

    formula = json.dumps({"tex": r"\frac{\alpha}{2}", "is_display": True, "size": 16, "colour": "black"})
    drawing = json.loads(pc.run(pc.program, "worker", "formulas", typed=formula + "\n"))["answer"]
    assert "<path" in drawing["svg"]

    for name, value in {"audience": "me", "api": "on"}.items():
        pc.potluck("set", name, value)
    pc.start(pc.app)
    pc.await_app()
    key = json.loads(pc.settings_file.with_name("api.key").read_bytes())["key"]
    answer = pc.host.run(sys.executable, "-c", ASK_UNDER_A_SCHEMA, key, SMOL, json.dumps(SCHEMA))
    jsonschema.validate(json.loads(answer), SCHEMA)

    report = pc.save_report()
    assert all(fact in report for fact in ("from an installer", "Kernels: ", "Graphics card")), report
    assert key not in report


def test_new_families_formats_and_the_gpu_have_the_logits_of_the_checkout(pc, tmp_path):
    sources = [make_family(tmp_path / case, case) for case in ("gemma4_moe", "qwen4_exp", "deepseek_v4")]
    sources.append(write_quantized_llama(tmp_path / "low.gguf", Kind.IQ2_XS, Kind.Q3_K, Kind.IQ4_XS))
    for source in sources:
        root = potluck_json(tmp_path / "linux", "add", source)["root"]
        assert pc.potluck("add", pc.given(source))["root"] == root
        expected = potluck_json(tmp_path / "linux", "chat", root, *GREEDY)["logits_sha256"]
        assert pc.potluck("chat", root, *GREEDY)["logits_sha256"] == expected

    pc.force_a_software_gpu()
    reply = pc.potluck("chat", root, *GREEDY)
    assert reply["logits_sha256"] == expected and reply["gpu_bytes"] > 0
    assert "llvmpipe" in pc.run(pc.program, "doctor")
