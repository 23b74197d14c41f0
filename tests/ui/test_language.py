"""The Korean translation, and the window's wording of the node's sentences."""

import ast
import re
from pathlib import Path

import pytest

import app
from app.messages.common import Activity, CommonCode
from app.ui.i18n.language import tr, use_language
from app.ui.i18n.wording import describe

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


def test_a_message_is_worded_by_its_code_and_its_arguments_stay_text(korean):
    inner = [CommonCode.STOPPED(), CommonCode.VERBATIM(text="Kim's {0}"), Activity.PACKING()]
    assert describe(CommonCode.SENTENCES(sentences=inner)) == "중지했습니다. Kim's {0} 준비 중"
