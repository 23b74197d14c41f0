"""Another program's model is offered exactly if adding it works."""

import json
import threading

import pytest

from app.clock import SYSTEM_CLOCK
from app.control import commands
from app.errors import PotluckError
from app.jobs import Job
from app.store.external_models import find_models
from app.swarm.models import importable
from app.swarm.models.importable import ImportableModels
from tests.support.conversions import convert
from tests.support.ggufs import write_granite


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "user"))
    return tmp_path / "user"


def ollama_blob(user, name, *other_layers):
    digest, models = name.encode().hex().ljust(64, "0"), user / ".ollama/models"
    kinds = [f"application/vnd.ollama.image.{kind}" for kind in ("model", *other_layers)]
    (tags := models / "manifests/registry/library" / name).mkdir(parents=True)
    (tags / "latest").write_text(
        json.dumps({"layers": [{"mediaType": k, "digest": f"sha256:{digest}"} for k in kinds]})
    )
    (models / "blobs").mkdir(exist_ok=True)
    return models / f"blobs/sha256-{digest}"


def test_what_is_offered_can_be_added_and_the_rest_cannot(user, nodes):
    (model := convert("gpt-oss")).architecture = "gptoss"
    model.others["tokenizer.ggml.pre"] = "default"
    model.write(ollama_blob(user, "gpt-oss", "template", "license"))
    write_granite(ollama_blob(user, "rule"), pre="unheard-of")
    write_granite(
        ollama_blob(user, "tokens"), edit=lambda writer: writer.add_token_list([*map(str, range(300))])
    )
    write_granite(ollama_blob(user, "tuned", "adapter"))
    ollama_blob(user, "absent")
    studio = user / ".lmstudio/models/acme"
    write_granite(studio / "deep/Q8_0/deep-Q8_0.gguf", parts=2)
    write_granite(studio / "deep/mmproj-F16.gguf", architecture="clip")
    write_granite(studio / "half/half.gguf", parts=2).with_name("half-00002-of-00002.gguf").unlink()
    (cut := write_granite(studio / "cut/cut.gguf")).write_bytes(cut.read_bytes()[:-100])

    node = nodes("home")
    offered = node.call(commands.ListModels()).found
    assert [model.name for model in offered] == ["gpt-oss:latest", "deep-Q8_0"]
    assert [node.add(model.path).name for model in offered] == [model.name for model in offered]
    withheld = [model for model in find_models() if model not in offered]
    assert {model.name for model in withheld} == {"rule:latest", "tokens:latest", "half", "cut"}
    for model in withheld:
        with pytest.raises(PotluckError):
            node.add(model.path)


def test_a_file_is_checked_in_the_background_and_again_only_when_it_changes(user, tmp_path, monkeypatch):
    file, checked, told = write_granite(ollama_blob(user, "granite")), [], threading.Event()
    refusal, may_check = importable.refusal, threading.Event()
    monkeypatch.setattr(
        importable, "refusal", lambda path: may_check.wait(20) and (checked.append(path) or refusal(path))
    )
    models = ImportableModels(tmp_path, SYSTEM_CLOCK, told.set)
    assert models.known() == []
    may_check.set()
    assert told.wait(20) and len(models.known()) == 1
    assert len(ImportableModels(tmp_path, SYSTEM_CLOCK, told.set).known()) == 1 and checked == [file]
    file.write_bytes(file.read_bytes()[:-100])
    (later := ImportableModels(tmp_path, SYSTEM_CLOCK, told.set)).check(Job())
    assert later.known() == [] and checked == [file, file]
