"""The Contribute page of a PC with a graphics card."""

from app.control import commands
from app.engine.gpu.process import Ending
from tests.support.expert_split import ALL
from tests.support.gpu import needs_vulkan
from tests.ui.conftest import open_window, short_context  # noqa: F401
from tests.ui.driving import finished, say, see, set_options, until, words

pytestmark = needs_vulkan


def test_the_slider_gives_the_cards_memory_to_others(gpu_nodes, faults, packed_moe, open_window):  # noqa: F811
    faults.set(kind="discrete")
    node = gpu_nodes("pc", owning=packed_moe, mode="auto", admitted="faster").serve(ram=0)
    window = open_window(node.home)
    window.show_page("contribute")
    page = window.contribute
    node.call(commands.Diagnose())
    until(lambda: page.gpu.memory.isVisible())
    assert page.gpu.memory.value == 0 and "never on a real card" in words(page) and "llvmpipe" in words(page)
    assert not node.status().gpu.used

    page.gpu.memory.slider.setValue(5)
    until(lambda: (status := node.status()).gpu.used == ALL and status.pool.ram == 5 * 10**8)
    assert node.status().ram_used == 0
    faults.set(budget=0)
    until(lambda: "short of memory" in words(page))
    assert page.gpu.memory.isVisible() and page.gpu.memory.value == 5 * 10**8


def test_a_wrong_row_marks_the_saved_replies_of_that_card(gpu_nodes, short_context, open_window):  # noqa: F811
    node = gpu_nodes("pc")
    node.add(short_context)
    window = open_window(node.home)
    until(lambda: window.chat.choice.name == "tiny")
    set_options(window, Tokens_in_a_reply=4)
    say(window, "Hello")
    assert finished(window).outcome.checked == "local"
    node.gpu.gpu.process.stop(Ending.WRONG)
    see(window, "earlier replies from the same source may be wrong")
    until(lambda: window.chat.entries[-1].outcome.checked == "suspect")
    see(window, "computed on this PC · may be wrong")
