"""What 3.9 million characters cost a PC that donates, and its neighbour's reply meanwhile.

python -m bench.long_text
"""

import contextlib
import itertools
import json
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

from app.api.key import api_key
from app.config.settings import Profile
from app.control import client, commands
from app.errors import InputError, PotluckError
from app.schema.requests import ChatMessage, RunOptions, Sampling
from tests.support.api import ask
from tests.support.checkpoints import make_checkpoint
from tests.support.histories import TOOLS, history
from tests.support.nodes import LiveNode, eventually
from tests.support.processes import Serving, free_port, potluck_json

MODEL, LENGTH = "HuggingFaceTB/SmolLM2-135M-Instruct", 3_900_000
PROSE = "".join(path.read_text("utf-8") for path in sorted(Path("docs").glob("*.md")))
TEXT = (PROSE * (LENGTH // len(PROSE) + 1))[:LENGTH]
# Some published templates look through all messages for each one.
SLOW_TEMPLATE = (
    "{# </tool_call> 'tool' #}{{ tools | tojson }}{% for m in messages %}{% for other in messages %}"
    "{% if other.role == 'system' %}{{ loop.index }}{% endif %}{% endfor %}{{ m.content }}{% endfor %}"
)


def requests(profile: Profile, port: int) -> dict[str, Callable[[], object]]:
    api = SimpleNamespace(port=port, client=SimpleNamespace(api_key=api_key(profile)))
    asked = [{"role": "user", "content": TEXT}]
    tools = [TOOLS[0] | {"function": TOOLS[0]["function"] | {"name": f"tool{n}"}} for n in range(100)]

    def post(path: str, **body: object) -> Callable[[], object]:
        encoded = json.dumps({"model": MODEL, "stream": False} | body)
        return lambda: ask(api, path, encoded)[0]

    def chat() -> object:
        try:
            return client.call(profile, commands.Chat(MODEL, [ChatMessage("user", TEXT)]))
        except InputError as error:
            return error.code

    agent = {"model": "agent", "messages": history("ua" * 500 + "u"), "tools": tools, "max_tokens": 1}
    return {
        "nothing, for a second": lambda: time.sleep(1),
        "chat": chat,
        "/v1/chat/completions": post("/v1/chat/completions", messages=asked),
        "/v1/completions": post("/v1/completions", prompt=TEXT),
        "/v1/responses": post("/v1/responses", input=TEXT),
        "/v1/messages": post("/v1/messages", messages=asked, max_tokens=1),
        "count_tokens": post("/v1/messages/count_tokens", messages=asked),
        "/api/chat": post("/api/chat", messages=asked),
        "the meter": lambda: client.call(profile, commands.CountTexts(MODEL, [TEXT])).texts,
        "10,000 messages": post(
            "/v1/chat/completions", messages=[{"role": "user", "content": TEXT[:390]}] * 10_000
        ),
        "a slow template, 100 tools": post("/v1/chat/completions", **agent),
    }


def cost(process: psutil.Process, request: Callable[[], object]) -> tuple[object, float, int]:
    """With the CPU's seconds and the growth of memory at its peak. Needs Linux."""

    def peak() -> int:
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # which resets the peak
    cpu_s, memory = sum(process.cpu_times()[:2]), peak()
    return request(), sum(process.cpu_times()[:2]) - cpu_s, peak() - memory


def longest_pause(neighbour: LiveNode, root: str, request: Callable[[], object]) -> float:
    """Between two tokens of a reply whose layers the donor runs. The reply must outlast the request."""
    times: list[float] = []
    options = RunOptions("layers", threads=1, draft="off", verify_percent=0)
    command = commands.Chat(root, "Hello", Sampling(temperature=0), 100_000, options)
    with contextlib.closing(client.Request(neighbour.profile, command)) as reply:

        def listen() -> None:
            with contextlib.suppress(PotluckError):
                reply.wait(lambda event: times.append(time.monotonic()))

        (listener := threading.Thread(target=listen)).start()
        first = eventually(lambda: len(times) > 50 and len(times))
        request()
        last = len(times)
        eventually(lambda: len(times) > last)
        reply.cancel()
        listener.join()
    return max(later - earlier for earlier, later in itertools.pairwise(times[first : last + 1]))


def main() -> None:
    def speak_ascii(tensors: dict[str, np.ndarray]) -> None:
        tensors["lm_head.weight"][94:] = 0

    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as opened:
        home, port, template = Path(name, "donor"), free_port(), Path(name, "slow.jinja")
        template.write_text(SLOW_TEMPLATE)
        talker = make_checkpoint(Path(name, "tiny"), edit=speak_ascii, max_position_embeddings=1 << 17)
        root = potluck_json(home, "add", talker)["root"]
        potluck_json(home, "add", MODEL)
        potluck_json(home, "add", make_checkpoint(Path(name, "agent"), "llama"), "--chat-template", template)
        donor = opened.enter_context(Serving(home, "--model", root, "--ram", "1GB", "--threads", 1))
        client.call(profile := Profile(home, home), commands.Configure({"api": True, "api_port": port}))
        client.call(profile, commands.CountTexts(MODEL, ["Loads the tokenizer"]))
        neighbour = opened.enter_context(contextlib.closing(LiveNode(Path(name, "neighbour"), donor)))
        print(f"{'request':<28}{'CPU':>8}{'memory':>9}{'longest pause':>15}  answer")
        for label, request in requests(profile, port).items():
            answer, cpu_s, memory = cost(psutil.Process(donor.process.pid), request)
            pause_s = longest_pause(neighbour, root, request)
            print(
                f"{label:<28}{cpu_s:>6.2f} s{memory / 1e6:>6.0f} MB{pause_s:>13.3f} s  {answer}", flush=True
            )


if __name__ == "__main__":
    main()
