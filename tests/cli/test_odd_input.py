"""Whatever is typed, a command works or says in one line what is wrong."""

import os
import sys

import pytest

from app.config.settings import Settings
from tests.support.in_process import failure, potluck, potluck_json

UNDECODABLE = "caf\udce9"
ODD = [
    "",
    " ",
    "9" * 30,
    "nan",
    UNDECODABLE,
    "x" * 20_000,
    "\x1b[2J\a\n\r",
    "~nobody-at-all/",
    "{0}%s",
    "김",
    "file:///%00",
]
# None of these can be looked up, so nothing is sent anywhere.
ADDRESSES = [
    "",
    " ",
    UNDECODABLE,
    "a..b",
    "é" * 70,
    "x" * 64,
    "x" * 20_000,
    "[::",
    "[:%]",
    "127.0.0.1:99999",
    "\x1b",
]
ROOT = "0" * 64
CHAT = "chat tiny --prompt Hi --max-tokens 1"
COMMANDS = [
    "@",
    "add @",
    "add MOE --name @",
    "add MOE --keep @",
    "add MOE --chat-template @",
    "publish @",
    "publish MOE --name @",
    "get @",
    "get tiny --output @",
    "remove @",
    "chat @ --prompt Hi --max-tokens 1",
    *(
        f"{CHAT} --{flag} @"
        for flag in ("prompt", "system", "seed", "top-p", "ram", "split", "think", "discover")
    ),
    "score @ TEXT",
    "score tiny @",
    "run @ -- PYTHON --version",
    "run tiny -- @",
    "set @ 1",
    "store move @",
    "key new @",
    f"key sign @ {ROOT}",
    "key sign name @",
    f"key sign name {ROOT} --key @",
    "key attach @",
    "trust @",
    f"trust {ROOT} --label @",
    "block @",
    "join @",
]


def check(done):
    said = done.stderr.splitlines()
    assert "Internal error" not in done.stderr and "\x1b" not in done.stdout + done.stderr, done.args
    assert done.returncode == 0 or (said and said[-1].startswith("potluck: ")), done.args
    assert all(len(line) < 1000 for line in said), done.args


@pytest.fixture
def pc(origin, tmp_path, monkeypatch):
    """A running node, so that no command has to start one. Relative paths end up in an empty folder."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return origin.home


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_an_odd_argument(pc, moe, command):
    places = {"MOE": moe, "TEXT": moe / "config.json", "PYTHON": sys.executable}
    for value in ODD:
        check(potluck(pc, *((places | {"@": value}).get(word, word) for word in command.split())))
    assert potluck_json(pc, "store", "verify")["damaged"] == 0


@pytest.mark.parametrize(
    "name", ["ram", "relay_limit", "cores", "relay", "theme", "schedule", "paused_until"]
)
def test_an_odd_setting(pc, name):
    for value in ODD:
        check(potluck(pc, "set", name, value))
    assert set(potluck_json(pc, "status")["settings"]) == set(Settings.__struct_fields__)


@pytest.mark.parametrize("command", ["key --stun", "status --listen", "set peers", "api --api-listen"])
def test_an_odd_address(tmp_path, command):
    for value in filter(None, ADDRESSES):
        check(potluck(tmp_path, *command.split(), value))


@pytest.mark.parametrize("name", ["DISCOVER", "KERNELS", "VERIFY", "HEDGE_MS", "STRICT_BUILDS"])
def test_an_odd_variable(pc, name):
    for value in ODD:
        check(potluck(pc, *CHAT.split(), **{f"POTLUCK_{name}": value}))


@pytest.mark.parametrize("name", [value for value in ODD if value], ids=lambda name: ascii(name[:20]))
def test_an_odd_home(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for words in (["status"], ["set", "theme", "dark"], ["quit"]):
        check(potluck(name, *words))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_home_whose_name_is_not_unicode_works(tmp_path, moe):
    home = tmp_path / UNDECODABLE
    potluck_json(home, "add", moe)
    assert potluck_json(home, *CHAT.split())["prompt_tokens"]
    assert potluck_json(home, "status")["store"] == str(tmp_path / "caf\ufffd/store")
    check(potluck(home, "run", "tiny", "--", sys.executable, "--version"))
    assert "Rename that file or folder" in failure(tmp_path / "other", "publish", home)


def test_a_home_that_cannot_be_a_folder_names_the_cause(tmp_path):
    (tmp_path / "file").touch()
    for home in (tmp_path / "file", tmp_path / "file" / "below"):
        assert "is in the way" in failure(home, "status")
    assert "names no folder" in failure(" ", "status")
    if os.name == "posix":
        assert "names no folder" in failure("~nobody-at-all/potluck", "status")


@pytest.mark.skipif(sys.platform == "win32", reason="has other error numbers")
def test_a_path_that_cannot_be_used_is_named_with_its_remedy(tmp_path):
    absent, home = tmp_path / "absent" / "key", tmp_path / "home"
    assert f"{absent}. Check its spelling" in failure(home, "key", "new", absent)
    assert "A file is needed" in failure(home, "score", "tiny", tmp_path)
    assert "Use a shorter path" in failure(home, "key", "new", tmp_path / ("x" * 300))
    assert potluck_json(home, "key", "new", tmp_path / ("x" * 250))["key"]


@pytest.mark.parametrize("words", ["status --discover=--", "chat --prompt=--", "key sign -- -- --"])
def test_two_dashes_as_a_value_are_refused(tmp_path, words):
    assert "cannot be a value" in failure(tmp_path, *words.split())


@pytest.mark.parametrize("value", ["김 치", "a\nb", UNDECODABLE], ids=ascii)
def test_an_odd_hub_variable_is_named(pc, value):
    assert "HF_ENDPOINT" in failure(pc, "add", "a/b", HF_ENDPOINT=value)
    assert "HF_TOKEN" in failure(pc, "add", "a/b", HF_TOKEN=value, HF_ENDPOINT="http://127.0.0.1:1")
