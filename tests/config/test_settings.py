"""settings.json and our other small files, however they were edited and saved."""

import json

import pytest

from app.config.keys import create_key, read_key
from app.config.settings import Profile, Settings, load_settings, save_settings
from app.control import commands
from app.errors import PotluckError
from app.jobs import Notice
from app.messages.config import ConfigCode


def load(folder, text, encoding="utf-8"):
    (folder / "settings.json").write_text(text, encoding, newline="\r\n")
    return load_settings(Profile(folder, folder))


def test_settings_edited_by_hand(tmp_path):
    profile = Profile(tmp_path, tmp_path)
    edited = json.dumps({"RAM": "1,5 GB", "Contribute": "Yes", "upload-limit": "2MB/s"}, indent=1)
    profile.settings_file.write_text(edited, "utf-8-sig", newline="\r\n")
    settings = load_settings(profile)
    assert (settings.ram, settings.contribute, settings.upload_limit) == (15 * 10**8, True, 2 * 10**6)
    save_settings(profile, settings)
    assert load_settings(profile) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"rma": 1}', "rma"), ('{"ram": -1}', "ram"), ('{"ram"', "JSON"), ('{"format": 2}', "newer")],
)
def test_bad_settings_are_named_and_never_overwritten(tmp_path, text, message):
    profile = Profile(tmp_path, tmp_path)
    profile.settings_file.write_text(text)
    with pytest.raises(PotluckError, match=message):
        load_settings(profile)
    save_settings(profile, Settings())
    assert [path.read_text() for path in tmp_path.glob("settings-*.json")] == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("field", ['"format": "1"', '"format": 1.0', '"Format": " 1 "', '"format": "1.0"'])
def test_the_format_may_be_text(tmp_path, encoding, field):
    settings = load(tmp_path, f'{{\n{field},\n"cores": " 3", "store": "D:/모델 "\n}}\n', encoding)
    assert (settings.format, settings.cores, settings.store) == (1, 3, "D:/모델 ")


@pytest.mark.parametrize(
    ("field", "code"),
    [
        ('"format": "2"', ConfigCode.NEWER_FORMAT),
        ('"FORMAT": 2', ConfigCode.NEWER_FORMAT),
        ('"format": 0', ConfigCode.WRONG_FORMAT),
        ('"format": "one"', ConfigCode.WRONG_FORMAT),
        ('"format": null', ConfigCode.WRONG_FORMAT),
    ],
)
def test_only_a_higher_format_is_called_newer(tmp_path, field, code):
    with pytest.raises(PotluckError) as refusal:
        load(tmp_path, f"{{{field}}}")
    assert refusal.value.message.code is code


def test_a_key_file_opens_after_an_editor_saved_it(tmp_path):
    key = create_key(path := tmp_path / "key")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": "1"}), "utf-16")
    assert read_key(path) == key


@pytest.mark.parametrize(
    "value", ["null", "[[]]", "{}", "NaN", "1e999", "9" * 30, "-1", '""', r'"\ud800"', "true"]
)
def test_any_value_in_the_file_is_read_and_can_be_saved_or_is_refused_by_name(tmp_path, value):
    for name in Settings.__struct_fields__:
        try:
            settings = load(tmp_path, f'{{"{name}": {value}}}')
        except PotluckError as error:
            assert "settings.json" in str(error) and (name in str(error) or name == "format")
        else:
            save_settings(Profile(tmp_path, tmp_path), settings)


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("On Battery", " 'Enabled' ", True),
        ("audience", "“Friends”", "friends"),
        ("api-port", '"8080"\r', 8080),
        ("peers", '"127.0.0.1:1"; "127.0.0.1:2", ', ("127.0.0.1:1", "127.0.0.1:2")),
        ("schedule", '"mon 9-17"', "mon 9-17"),
    ],
)
def test_a_value_as_it_is_pasted(name, typed, value):
    assert getattr(Settings().changed({name: typed}), Settings.spelling(name)) == value


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("theme", "dark, light, system"), ("relay", "neither on nor off"), ("cores", "from 0 to 256")],
)
def test_a_refusal_says_what_the_setting_takes(name, remedy):
    with pytest.raises(PotluckError, match=remedy):
        Settings().changed({name: "plenty"})


def test_likely_mistakes_in_the_file_are_problems_until_they_are_corrected(nodes, tmp_path):
    (tmp_path / "pc").mkdir()
    load(tmp_path / "pc", '{"Theme": "dark", "ram": 8, "upload_limit": 50000, "theme": "light"}')
    node = nodes("pc")
    status = node.status()
    assert (status.settings.ram, status.settings.theme) == (8, "light")
    assert [problem.code for problem in status.problems] == [
        ConfigCode.UNIT_MISSING,
        ConfigCode.REPEATED_SETTING,
    ]
    node.call(commands.Configure({"ram": "8GB"}), (heard := []).append)
    assert heard == [Notice(status.problems[1])] and node.status().problems == []


def test_a_file_that_was_spoiled_while_the_node_ran_is_kept_and_named(nodes):
    node = nodes("pc")
    node.profile.settings_file.write_text('{"ram": 8GB}')
    node.call(commands.Configure({"theme": "dark"}), (heard := []).append)
    (kept,) = node.home.glob("settings-*.json")
    assert heard[0].message.code is ConfigCode.SETTINGS_NOT_JSON
    assert (
        heard[1:] == [Notice(ConfigCode.SETTINGS_SET_ASIDE(path=kept))] and kept.read_text() == '{"ram": 8GB}'
    )
