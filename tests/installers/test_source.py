"""Installing what is committed with pip, or working in a clone of it, and the workflow that releases it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import runtime

from tests.installers.constants import CHECKOUT, GREEDY
from tests.installers.pcs import DebianPc
from tests.support.lab import run
from tests.support.processes import environment, free_port, potluck_json


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_chats_with_a_swarm(tmp_path, moe, stack, way):
    stack.callback(shutil.rmtree, tmp_path / "venv")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    source, python = f"git+file://{CHECKOUT}", tmp_path / "venv/bin/python"
    if way == "wheel":
        runtime.uv("build", "--python", python, "--out-dir", tmp_path)  # from the source distribution
        (source,) = tmp_path.glob("*.whl")
    outside = {"cwd": tmp_path, "text": True}
    subprocess.run(
        [python, "-I", "-m", "pip", "install", "-q", "--no-compile", source], check=True, **outside
    )

    def start(home, *words):
        command = [tmp_path / "venv/bin/potluck", *map(str, words)]
        variables = environment(tmp_path / home, PYTHONPATH="")
        process = stack.enter_context(
            subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, **outside)
        )
        stack.callback(process.kill)
        return process.stdout

    root, address = json.load(start("donor", "add", moe, "--json"))["root"], f"127.0.0.1:{free_port()}"
    assert start("donor", "serve", "--listen", address).readline() == "ready\n"
    words = "chat", root, *GREEDY, "--peer", address, "--split", "experts", "--ram", 0, "--json"
    reply = json.load(start("chatter", *words))
    expected = potluck_json(tmp_path / "donor", "chat", root, *GREEDY)["logits_sha256"]
    assert (reply["logits_sha256"], reply["peers_used"]) == (expected, 1)


def test_a_fresh_clone_needs_only_what_the_readme_names(bare_debian, lab):
    debian = bare_debian
    packages = re.search(r"apt install ([a-z][^`]*)`", (CHECKOUT / "README.md").read_text())[1].split()
    debian.as_root("apt-get", "install", "-qq", "-y", "--no-install-recommends", *packages)
    run("git", "clone", "-q", CHECKOUT, debian.home / "potluck")
    debian.as_root("chown", "-R", "ada:", "/home/ada")
    if certificates := os.environ.get("PIP_CERT"):  # a proxy's
        shutil.copy(certificates, debian.folder / "etc/ssl/certs/ca-certificates.crt")
    variables = "POTLUCK_DISCOVER=off", "PIP_CERT=/etc/ssl/certs/ca-certificates.crt"

    # It needs the network to install, and so is in no namespace.
    pc = DebianPc(lab, debian)
    app = subprocess.Popen(pc.command(*variables, "make", "-C", "potluck", "run"))
    lab.callback(app.kill)
    while not pc.desktop.windows():
        with pytest.raises(subprocess.TimeoutExpired):
            app.wait(2)
    pc.await_app()
    pc.desktop.photograph("make-run")
    pc.desktop.press("ctrl+q")
    assert app.wait(60) == 0
    print(run(*debian.as_ada(*variables, "sh", "-c", "make -C potluck test"))[-200:])


def test_the_workflow_and_the_scripts_are_well_formed():
    tools = runtime.tool("actionlint=1.7.12", "shellcheck=0.11.0")
    path = {"PATH": f"{tools}:{os.environ['PATH']}"}
    runtime.run(tools / "actionlint", *CHECKOUT.glob(".github/workflows/*.yml"), env=path)
    scripts = [
        p for p in (CHECKOUT / "packaging").rglob("*") if p.is_file() and p.read_bytes()[:9] == b"#!/bin/sh"
    ]
    runtime.run(tools / "shellcheck", *scripts)
