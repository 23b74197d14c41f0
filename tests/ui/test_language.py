"""The Korean translation, and the window's wording of the node's sentences."""

import ast
import re
from pathlib import Path

import pytest

import app
from app.schema.results import RESTS
from app.ui.i18n.language import tr, use_language
from app.ui.i18n.wording import reword, wordings

SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in Path(app.__file__).parent.rglob("*.py")}
SAME_IN_KOREAN = {"Top-p", "Min-p", "PC"}


@pytest.fixture
def korean(qapp):
    use_language(qapp, "ko")
    yield
    use_language(qapp, "en")


def test_everything_is_translated_with_the_same_values(korean):
    calls = [n for tree in SOURCES.values() for n in ast.walk(tree) if isinstance(n, ast.Call)]
    calls = [call for call in calls if call.args and isinstance(call.args[0], ast.Constant)]
    texts = {call.args[0].value for call in calls if getattr(call.func, "id", "") in ("tr", "QT_TR_NOOP")}
    assert len(texts) > 300 and {text for text in texts if tr(text) == text} == SAME_IN_KOREAN
    for text in texts:
        assert sorted(re.findall(r"{\w*}|&", text)) == sorted(re.findall(r"{\w*}|&", tr(text))), text


def test_each_reworded_sentence_is_still_one_that_the_node_says():
    trees = [tree for path, tree in SOURCES.items() if "ui" not in path.parts]
    said = [
        n.value
        for tree in trees
        for n in ast.walk(tree)
        if isinstance(n, ast.Constant) and isinstance(n.value, str)
    ]
    said += [f"{reason}." for reason in RESTS.values()]
    for sentence in wordings():
        for part in sentence.split("{}"):
            assert any(part.strip() in text for text in said), sentence


def test_a_message_of_several_sentences_is_reworded_in_each(korean):
    said = (
        "Kim's {0} is stepping aside, because it is on battery. It finishes what nobody else can take over."
    )
    assert reword(said).startswith("Kim's {0}에서") and not re.search("[a-z]{4}", reword(said))
    assert reword("Something new happened.") == "Something new happened."
