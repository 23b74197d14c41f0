"""Switching the API on in Settings."""

import socket

import openai
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.processes import free_port
from tests.ui.driving import buttons, dialog, press, see, settings, until


def test_the_copied_address_and_key_work_until_the_key_is_replaced(chatty):
    def choose_port(port):
        card.port.setValue(port)
        QTest.keyClick(card.port, Qt.Key.Key_Return)
        until(lambda: settings(chatty).api_port == port)

    def copied(what):
        press(chatty, f"Copy the {what}")
        return QApplication.clipboard().text()

    card = chatty.settings.api
    chatty.show_page("settings")
    assert not buttons(chatty, "Copy the key")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        choose_port(taken.getsockname()[1])
        press(chatty, "Let programs")
        see(chatty, "another program has it")
    choose_port(free_port())
    client = openai.OpenAI(base_url=copied("address"), api_key=copied("key"), max_retries=0)
    assert [model.id for model in client.models.list()] == ["tiny"] and card.error.isHidden()

    press(chatty, "Replace the key")
    press(dialog(chatty), "Replace it")
    with pytest.raises(openai.AuthenticationError):
        client.models.list()
    assert client.with_options(api_key=copied("key")).models.list().data
    press(chatty, "Let programs")
    until(lambda: not buttons(chatty, "Copy the key"))
    with pytest.raises(openai.APIConnectionError):
        client.models.list()
