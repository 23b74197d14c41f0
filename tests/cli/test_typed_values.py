"""Sizes, paths and variables as people type and paste them."""

import json
import sys

import pytest

from app.cli.arguments import build_parser
from app.cli.connect import connect_command
from app.schema.requests import RunOptions
from tests.support.in_process import failure, potluck, potluck_json

SHORT = ("--prompt", "Hi", "--max-tokens", 1)


@pytest.mark.parametrize(
    ("name", "typed", "stored", "meant"),
    [
        ("ram", "8", 8, "8 GB"),
        ("RAM", " 1,5 ", 1, "1.5 GB"),
        ("ram", "4096", 4096, "4096 MB"),
        ("disk", "500", 500, "500 GB"),
        ("upload-limit", "2/s", 2, "2 MB"),
        ("ram", "8B", 8, None),
        ("ram", "0", 0, None),
        ("ram", "8000000000", 8 * 10**9, None),
        ("cores", "8", 8, None),
    ],
)
def test_a_size_without_a_unit_is_bytes_with_a_warning(nodes, name, typed, stored, meant):
    done = potluck(nodes("pc").home, "set", name, typed, "--json")
    assert json.loads(done.stdout)[name.lower().replace("-", "_")] == stored
    assert f"If you meant {meant}" in done.stderr if meant else done.stderr == ""


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("chat --ram 8", "8 GB"),
        ("serve --disk 8", "8 GB"),
        ("serve --download-limit 8", "8 MB"),
        ("add x --keep 8", "8 GB"),
    ],
)
def test_so_is_one_in_a_flag(capsys, words, meant):
    assert 8 in vars(build_parser().parse_args(words.split())).values()
    assert f"If you meant {meant}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", [("ram", "8", "gb"), ("ram=8GB",), ("ram", "=", "8GB"), ('"ram"', '"8 GB"')]
)
def test_the_ways_to_write_a_setting(tmp_path, words):
    assert potluck_json(tmp_path, "set", *words)["ram"] == 8 * 10**9


def test_flags_as_they_are_pasted():
    words = ["chat", ' "tiny" ', "--temperature", "0,5", "--max-tokens", "1,000", "--split", "Local\r"]
    chat = build_parser().parse_args(words)
    assert (chat.model, chat.temperature, chat.max_tokens, chat.split) == ("tiny", 0.5, 1000, "local")
    assert build_parser().parse_args(["serve", "--upload-limit", "2 MB/s"]).upload_limit == 2 * 10**6


def test_a_port_alone_means_every_address():
    assert connect_command(build_parser().parse_args(["serve", "--listen", "4000"])).listen == ":4000"


@pytest.mark.parametrize("form", ['"{path}"', " '{path}' ", "\u202a{path}\r", "{address}", "~/my notes"])
def test_a_path_as_it_is_pasted(home, tmp_path, form):
    (path := tmp_path / "my notes").mkdir()
    (path / "note.txt").write_text("kimchi")
    pasted = form.format(path=path, address=path.as_uri())
    added = potluck_json(home, "publish", pasted, HOME=tmp_path, USERPROFILE=tmp_path)
    assert (added["name"], added["bytes"]) == ("my notes", 6)
    potluck_json(home, "remove", "my notes")


def test_quoted_paths_work_in_every_command(tmp_path, moe):
    home = f'"{tmp_path / "home"}" '
    (tmp_path / "text").write_text("hello")
    potluck_json(home, "add", f'"{moe}"')
    assert len(potluck_json(home, "score", "tiny", f'"{tmp_path / "text"}"')["tokens"]) == 5
    potluck_json(home, "key", "new", f'"{tmp_path / "key"}"')
    potluck_json(home, "get", "tiny", "--output", f'"{tmp_path / "out"}"')
    potluck_json(home, "store", "move", f'"{tmp_path / "drive"}"')
    assert {path.name for path in tmp_path.iterdir()} == {"home", "text", "key", "out", "drive"}


@pytest.mark.skipif(sys.platform == "win32", reason="has no such names")
def test_a_name_that_really_has_quotes_or_padding_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ('"home"', "home "):
        (tmp_path / name).mkdir()
        assert potluck_json(name, "status")["store"] == str(tmp_path / name / "store")


@pytest.mark.parametrize("words", [("publish",), ("store", "move"), ("get", "tiny", "--output")])
def test_an_empty_path_is_not_the_current_folder(home, words):
    assert "the path is empty" in failure(home, *words, "")


def test_variables_with_the_quotes_and_spaces_that_windows_keeps(tmp_path):
    variables = {
        "POTLUCK_KERNELS": '"Portable"',
        "POTLUCK_DISCOVER": '"off" ',
        "POTLUCK_STRICT_BUILDS": '"0"',
    }
    status = potluck_json(tmp_path, "status", **variables)
    assert (status["kernels"], status["discover"]) == ("portable", "off")


def test_numbers_in_variables_may_have_their_units(monkeypatch):
    monkeypatch.setenv("POTLUCK_VERIFY", "2,5 %")
    monkeypatch.setenv("LUMABRI_HEDGE_MS", "50ms")
    assert (RunOptions().verify_percent, RunOptions().hedge_ms) == (2.5, 50)


@pytest.mark.parametrize(
    ("variable", "value", "meant"),
    [
        ("POTLUCK_VERIFY", "0.1", "10%"),
        ("POTLUCK_HEDGE_MS", "0.5", "500ms"),
        ("POTLUCK_VERIFY", "0.1%", None),
    ],
)
def test_a_fraction_in_a_variable_is_warned_of(home, variable, value, meant):
    done = potluck(home, "chat", *SHORT, **{variable: value})
    assert done.returncode == 0 and (f"If you meant {meant}" in done.stderr if meant else done.stderr == "")
