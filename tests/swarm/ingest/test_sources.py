"""Folders and repositories as people have them, and whatever may be typed in their place."""

import json
import os
import shutil
import sys

import pytest

from app.control import commands
from app.errors import PotluckError
from app.messages.engine import EngineCode
from app.messages.hub import HubCode
from tests.support.checkpoints import make_checkpoint
from tests.support.ggufs import write_granite
from tests.support.hub import COMMIT, WEIGHTS, add_from, serving_hub
from tests.support.in_process import potluck_json

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such files")


@pytest.fixture
def node(nodes):
    return nodes("home")


@pytest.fixture
def hub(tmp_path):
    with serving_hub(tmp_path / "repository", tmp_path) as server:
        yield server


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")


def gguf_with_companions(folder, moe):
    fill(folder, "mmproj-F16.gguf", "imatrix.gguf", "._tiny.gguf", "config.json", "README.md")
    return write_granite(folder / "tiny.gguf", parts=3)


def gguf_beside_its_adapter(folder, moe):
    fill(folder, "adapter_config.json", "adapter_model.safetensors", "config.json")
    return write_granite(folder / "unsloth.Q8_0.GGUF")


def consolidated_and_sharded(folder, moe):
    fill(make_checkpoint(folder, shards=2), "consolidated.safetensors", "params.json", "original/config.json")
    return moe


def trainers_output(folder, moe):
    fill(shutil.copytree(moe, folder), "checkpoint-500/config.json", "training_args.bin", "tiny-Q4_K_M.gguf")
    stale = {"weight_map": {"lm_head.weight": "model-00001-of-00002.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(stale))
    return moe


@pytest.mark.parametrize(
    "save", [gguf_with_companions, gguf_beside_its_adapter, consolidated_and_sharded, trainers_output]
)
def test_the_model_is_found_among_the_other_files(node, hub, moe, save):
    root = node.add(save(hub.folder, moe)).root
    assert node.add(hub.folder).root == add_from(hub, node).root == root
    assert not any("consolidated" in request.path or "mmproj" in request.path for request in hub.requests)


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (["adapter_config.json", "adapter_model.safetensors"], EngineCode.ADAPTER),
        (["adapter_config.json", "adapter_model.safetensors", "config.json"], EngineCode.ADAPTER),
        (["consolidated.safetensors", "params.json"], HubCode.ONLY_CONSOLIDATED),
        (["checkpoint-500/config.json", f"checkpoint-500/{WEIGHTS}"], HubCode.MODELS_IN_FOLDERS),
        (["mmproj-F16.gguf", "imatrix.gguf"], HubCode.ONLY_AUXILIARY_FILES),
        (["README.md"], EngineCode.FILE_MISSING),
    ],
)
def test_files_that_are_no_model_are_named_for_what_they_are(node, hub, names, code):
    fill(hub.folder, *names)
    for source in (str(hub.folder), "acme/tiny"):
        with pytest.raises(PotluckError) as raised:
            add_from(hub, node, source)
        assert raised.value.message.code is code


def test_an_address_gives_its_revision_and_its_file(node, hub):
    write_granite(hub.folder / "tiny-Q4_K_M.gguf", architecture="mamba")
    root = node.add(write_granite(hub.folder / "새 폴더/tiny #1.gguf")).root
    address = "<HTTPS://HuggingFace.co/acme/tiny/blob/refs%2Fpr%2F3/%EC%83%88%20%ED%8F%B4%EB%8D%94/tiny%20%231.gguf>"
    with pytest.raises(PotluckError) as raised:
        add_from(hub, node, address)
    assert raised.value.message.code is HubCode.NO_SUCH_REVISION
    hub.revisions.add("refs/pr/3")
    added = add_from(hub, node, address)
    assert (added.name, added.root) == ("acme/tiny@refs/pr/3:새 폴더/tiny #1.gguf", root)


def test_chatting_with_an_address_downloads_it_once(node, hub, moe, monkeypatch):
    shutil.copytree(moe, hub.folder)
    monkeypatch.setenv("HF_ENDPOINT", hub.address)
    assert node.chat("hf://acme/tiny").tokens == node.chat("https://hf.co/acme/tiny").tokens
    assert hub.count("info") == 1


def into_cache(files, cache):
    """As the hub's client stores them: links to blobs, where the system has links."""
    snapshot = cache / "models--acme--tiny-1.5B/snapshots" / COMMIT
    fill(snapshot.parent.parent, "blobs/other", "refs/main", f"snapshots/{'2' * 40}/config.json")
    (snapshot.parent.parent / "refs/main").write_text(COMMIT)
    snapshot.mkdir()
    for number, file in enumerate(files):
        blob = shutil.copy(file, snapshot.parent.parent / "blobs" / f"{number:064}")
        (os.link if sys.platform == "win32" else os.symlink)(blob, snapshot / file.name)
    return snapshot


def test_a_snapshot_is_named_by_its_repository(node, moe, tmp_path):
    snapshot = into_cache(moe.iterdir(), tmp_path / "cache")
    for source in (snapshot, snapshot.parent.parent):
        added = node.add(source)
        assert (added.name, added.root) == ("acme/tiny-1.5B", node.add(moe).root)


def test_a_checkpoints_config_is_not_called_damaged(node, moe):
    with pytest.raises(PotluckError) as raised:
        node.add(moe / "config.json")
    assert raised.value.message.code is HubCode.PART_OF_CHECKPOINT


def test_a_published_snapshot_is_named_so_too_unless_a_pack_has_that_name(nodes, moe, tmp_path):
    node, snapshot = nodes("publisher"), into_cache(moe.iterdir(), tmp_path / "cache")
    assert {node.call(commands.Publish(str(snapshot))).name for _ in range(2)} == {"acme/tiny-1.5B"}
    node.add(snapshot)
    assert node.call(commands.Publish(str(snapshot))).name == COMMIT


def test_a_split_gguf_in_a_snapshot_is_named_by_its_repository(tmp_path):
    first = write_granite(tmp_path / "files/tiny-F32.gguf", parts=2)
    snapshot = into_cache(first.parent.iterdir(), tmp_path / "cache")
    assert potluck_json(tmp_path / "home", "add", snapshot / first.name)["name"] == "acme/tiny-1.5B:F32"


def test_a_path_is_taken_as_it_is_pasted(node, moe, tmp_path, monkeypatch):
    folder = shutil.copytree(moe, tmp_path / "내 모델 [100%]")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for source in (folder.as_uri(), f' "{folder}" ', f"'{folder}'", f"~/{folder.name}", f"{folder}/"):
        assert node.call(commands.Add(source)).name == folder.name


@posix_only
@pytest.mark.parametrize(
    ("folder", "name"),
    [("a\nb\u00a0", "a b"), ("x" * 250, "x" * 200), ("ab" * 32, "ab" * 6), ("{a}  *", "{a}  *")],
)
def test_any_folder_gives_a_name(node, moe, tmp_path, folder, name):
    assert node.add(shutil.copytree(moe, tmp_path / folder)).name == name


@posix_only
def test_what_is_no_model_gets_a_reason(node, hub, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    fill(tmp_path, "two/a.gguf", "two/b.gguf", "odd/x.gguf/y", "notes.txt", "models--a--b/snapshots/file")
    for source, code in {
        "": HubCode.UNKNOWN_SOURCE,
        "a\0b": HubCode.UNKNOWN_SOURCE,
        "~nobody-at-all/model": HubCode.UNKNOWN_SOURCE,
        "https://[huggingface.co": HubCode.UNKNOWN_SOURCE,
        "x" * 100_000: HubCode.UNKNOWN_SOURCE,
        f"{tmp_path}/absent": HubCode.NO_SUCH_PATH,
        f"{tmp_path}/a\0b": HubCode.NO_SUCH_PATH,
        f"{tmp_path}/{'x' * 5000}": HubCode.NO_SUCH_PATH,
        f"{tmp_path}/loop": HubCode.NO_SUCH_PATH,
        f"file://{tmp_path}/%FF": HubCode.NO_SUCH_PATH,
        f"{tmp_path}/pipe": HubCode.NOT_A_FILE,
        f"{tmp_path}/two": HubCode.SEVERAL_GGUFS,
        f"{tmp_path}/odd": EngineCode.FILE_MISSING,
        f"{tmp_path}/notes.txt": EngineCode.NOT_GGUF,
        f"{tmp_path}/models--a--b": EngineCode.FILE_MISSING,
    }.items():
        with pytest.raises(PotluckError) as raised:
            add_from(hub, node, source)
        assert raised.value.message.code is code, source[:200]
    assert hub.requests == []
