"""Runs the real `potluck` command as a process. Most tests need only `in_process.py`."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading


def environment(home, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("POTLUCK_", "LUMABRI_"))}
    return (
        inherited
        | {"POTLUCK_HOME": str(home), "POTLUCK_DISCOVER": "off", "POTLUCK_GPU": "off"}
        | {k: str(v) for k, v in variables.items()}
    )


def command_line(words, prefix=(), fault=None):
    program = ["tests.support.faulty_donor", fault] if fault else ["app"]
    return [*map(str, prefix), sys.executable, "-m", *program, *map(str, words)]


def potluck(home, *words, prefix=(), stdin="", timeout=900, **variables):
    return subprocess.run(
        command_line(words, prefix),
        env=environment(home, **variables),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )


def json_output(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def error_line(done):
    """The one line that a failing command prints."""
    assert done.returncode != 0, done.stdout
    lines = done.stderr.splitlines()
    assert len(lines) == 1 and "Internal error" not in lines[0], done.stderr
    return lines[0]


def potluck_json(home, *words, **options):
    return json_output(potluck(home, *words, "--json", **options))


def failure(home, *words, **options):
    return error_line(potluck(home, *words, **options))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Serving:
    """`potluck serve`, from its line `ready` on."""

    command = ("serve", "--listen")

    def __init__(self, home, *words, address=None, prefix=(), wait=True, fault=None, **variables):
        self.home, self.address = home, address or f"127.0.0.1:{free_port()}"
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            command_line([*self.command, self.address, *words], prefix, fault),
            env=environment(home, **variables),
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )
        if wait:
            self.wait_ready()

    def wait_ready(self, timeout=180):
        watchdog = threading.Timer(timeout, self.process.kill)
        watchdog.start()
        line = self.process.stdout.readline()
        watchdog.cancel()
        if line != "ready\n":
            errors = self.errors()
            self.close()
            raise AssertionError(f"serve did not become ready: {errors}")

    def errors(self):
        self._errors.seek(0)
        return self._errors.read().decode()

    def status(self):
        from tests.support import in_process  # which imports this module

        return in_process.potluck_json(self.home, "status")

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self._errors.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class Api(Serving):
    """`potluck api`, with the official client."""

    command = ("api", "--api-key", "secret", "--api-listen")

    def __init__(self, *arguments, **options):
        from openai import OpenAI  # slow to import

        super().__init__(*arguments, **options)
        self.client = OpenAI(base_url=f"http://{self.address}/v1", api_key="secret", max_retries=0)
