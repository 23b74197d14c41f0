"""What the window tells of a chat's plan, and the models that it finds in other programs."""

import pytest
from gguf import GGMLQuantizationType

from app.control import commands
from app.node import capacity
from app.schema.results import StageInfo
from app.swarm.plan import planner
from app.ui.model_choices import choices_from
from tests.support.families import make_family
from tests.support.ggufs import write_granite
from tests.support.nodes import EXPERT_BYTES
from tests.ui.driving import dialog, press, say, see, until, words


def test_a_chat_on_this_pc_is_told_with_its_speed(chatty):
    see(chatty.chat, "The chat runs on this PC. Expect about")
    assert "whole layers" not in words(chatty.chat)


def test_a_mixture_larger_than_the_ram_is_said_to_run_from_the_disk(open_window, pc, talker, monkeypatch):
    monkeypatch.setattr(capacity, "installed_ram", lambda: 4 * 10**9)
    monkeypatch.setattr(planner, "_spare_ram", lambda request, besides: 3 * EXPERT_BYTES)
    monkeypatch.setattr(capacity, "spare_space", lambda folder: 10**12)
    pc.add(talker, "tiny")
    window = open_window(pc.home)
    see(window.chat, "is read from the disk as it is needed")
    see(window.chat, "Expect about")
    runs = {choice.title: choice.fit.runs for choice in choices_from(window.node_client.overview)}
    assert (runs["gpt-oss 20B"], runs["Gemma 4 E2B"]) == ("disk", "no")  # the second has no experts


def test_a_split_by_layer_is_told_before_the_chat_and_drawn_after_it(window, pc, nodes, tmp_path):
    donor = nodes("donor")
    donor.add(make_family(tmp_path / "dense", "linear", num_hidden_layers=4), "dense")
    donor.serve(ram=10**9)
    pc.call(commands.Trust(donor.node.registry.publisher(), ""))
    pc.meet(donor)
    see(window.chat, "split by layer. Other PCs helping: 1. Expect about")
    see(window.chat, "sees every word of the chat")
    assert donor.status().calls_served == 0

    say(window, "Hello")
    see(dialog(window), "sees every word of the chat")
    press(dialog(window), "Use other PCs")
    until(lambda: window.chat.entries and window.chat.entries[-1].text)
    press(window, "Swarm")
    see(window.swarm, "split by layer")
    assert [(stage.first, stage.last, stage.key) for stage in window.swarm.stage_bar.stages] == [
        (0, 3, donor.key)
    ]
    assert window.swarm.stage_bar.isVisible()


def test_a_stage_of_one_layer_has_room_for_its_captions(window):
    bar = window.swarm.stage_bar
    bar.display([StageInfo(0, 0), StageInfo(1, 20, "Attic", "a"), StageInfo(21, 60, "Study", "b")], {})
    bar.resize(700, bar.height())
    own, attic, study = bar.stage_widths()
    assert bar.accessibleDescription().startswith("This PC: Layer 1; Attic: Layers 2 to 21")
    assert bar.fontMetrics().horizontalAdvance("This PC") < own < attic < study
    assert 680 < own + attic + study < 700

    bar.display([StageInfo(0, 19, "Attic", "a"), StageInfo(20, 59, "Study", "b")], {})
    attic, study = bar.stage_widths()
    assert study == pytest.approx(2 * attic)


def test_other_pcs_are_offered_for_a_model_that_fits_only_if_they_are_faster(
    window, pc, nodes, tmp_path, monkeypatch
):
    donor = nodes("donor")
    source = make_family(tmp_path / "dense", "linear", num_hidden_layers=4, max_position_embeddings=128)
    for node in (pc, donor):
        node.add(source, "dense")
    pc.meet(donor.serve(ram=10**9))
    until(lambda: window.chat.choice and window.chat.choice.model.donors)
    see(window.chat, "The chat runs on this PC.")

    monkeypatch.setattr("app.swarm.plan.split._WORTH_LEAVING", 1e-6)
    for answer, is_helped in (("Run it on this PC alone", False), ("Use other PCs", True)):
        press(window, "Models")
        window.chat.open(None)
        press(window, "Chat")
        see(window.chat, "split by layer. Other PCs helping: 1.")
        say(window, "Hello")
        press(dialog(window), answer)
        until(lambda: window.chat.entries and window.chat.entries[-1].text and not window.chat.pending)
        assert (donor.status().calls_served > 0) == is_helped


def test_a_model_of_lm_studio_is_added_with_one_click(open_window, nodes, tmp_path, monkeypatch):
    write_granite(tmp_path / "user/.lmstudio/models/acme/tiny/tiny-Q4_0.gguf", GGMLQuantizationType.Q4_0)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    window = open_window(nodes("pc").home)
    press(window, "Models")
    see(window.models, "in the folder of LM Studio")
    press(*window.models.sections["found"].cards.values(), "Add")
    until(lambda: [model.name for model in window.node_client.overview.models.models] == ["tiny-Q4_0"])
    until(lambda: "LM Studio" not in words(window.models))
