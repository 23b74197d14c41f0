"""Waiting out the hub's limits and failures, and naming the cause of those that last."""

import threading
import time

import pytest

from app.errors import CancelledError, PotluckError
from app.jobs import Job, Notice, Progress
from app.messages.hub import HubCode
from app.store.hub.checkpoint import HubCheckpoint
from app.throttle import Throttle
from tests.support.hub import WEIGHTS, Reply, add_from, first_times, refusal, serving_hub
from tests.support.in_process import potluck
from tests.support.nodes import eventually
from tests.support.processes import free_port

PAGE = Reply(200, b"\n<!DOCTYPE html><title>Sign in to the hotel's network</title>")


def waits(events):
    """Each wait that was shown, as its code and its seconds."""
    shown = (e for e in events if isinstance(e, Progress) and e.unit == "s" and e.done == 0)
    return [(event.activity.code, event.total) for event in shown]


@pytest.mark.parametrize("kind", ["info", "tree", "resolve", "cache", "cdn"])
def test_a_request_may_fail_in_every_way_before_it_succeeds(hub, node, root, kind):
    failures = [*map(Reply, (408, 429, 500, 502, 503, 522, 0))]
    hub.intercept = lambda request: failures.pop() if failures and request.kind == kind else None
    assert add_from(hub, node).root == root and not failures


@pytest.mark.parametrize(("bucket", "limit"), [("resolvers", 4), ("api", 1)])
def test_the_rate_limit_is_waited_out_and_shown(hub, node, root, bucket, limit):
    hub.limits[bucket], hub.skipped_s, events, statuses = limit, 100, [], []
    hub.edit = lambda request, reply: statuses.append(reply.status)
    assert add_from(hub, node, hear=events.append).root == root
    [(code, seconds)] = waits(events)
    assert code is HubCode.WAITING_FOR_RATE_LIMIT and 170 < seconds <= 200 and statuses.count(429) == 1
    assert Notice(HubCode.RATE_LIMIT_NOTICE(seconds=seconds)) in events


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "42"}, 42),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT", "Date": "Wed, 21 Oct 2015 07:27:00 GMT"}, 60),
        ({"Retry-After": "soon"}, 1),
        ({"RateLimit": '"resolvers";r=2999;t=250'}, 1),
    ],
)
def test_a_wait_is_as_long_as_the_headers_ask(hub, node, root, headers, seconds):
    hub.intercept, events = first_times(1, Reply(503, b"", headers), lambda r: r.kind == "cdn"), []
    assert add_from(hub, node, hear=events.append).root == root
    assert waits(events) == [(HubCode.WAITING_TO_RETRY, seconds)] and seconds - 1 < hub.skipped_s <= seconds


def test_the_command_line_tells_of_a_wait(hub, tmp_path):
    hub.intercept = first_times(1, Reply(429, b"", {"Retry-After": 55}))
    done = potluck(tmp_path / "home", "add", "acme/tiny", **hub.variables)
    assert done.returncode == 0 and "rate limit paused the download for 55 s" in done.stderr


def test_an_address_is_renewed_when_it_has_expired(hub, node, root, both_ways):
    def let_two_hours_pass(data):
        hub.skipped_s += 7200 * (len(hub.spans) == 2 and not hub.starts)
        return data

    hub.alter_span, events = let_two_hours_pass, []
    assert add_from(hub, node, hear=events.append, HF_TOKEN="hf_secret").root == root
    resolved = [request for request in hub.requests if request.kind == "resolve" and request.is_for_weights]
    assert 2 <= len(resolved) <= 5 and not waits(events) and hub.cdn_tokens == {None}


def test_a_stalled_transfer_is_taken_up_again(hub, node, root, monkeypatch):
    monkeypatch.setattr("app.store.hub.client.STALL_S", 0.5)
    hub.may_close.clear()
    hub.alter = lambda data: data if hub.starts[1:] else data[:500_000]
    assert add_from(hub, node).root == root and hub.starts[1] == hub.starts[0] + 500_000


@pytest.mark.parametrize("kind", ["info", "resolve", "cdn"])
@pytest.mark.parametrize(
    "reply", [Reply(429, b"", {"Retry-After": 300}), Reply(0, stalls=True)], ids=["wait", "stall"]
)
@pytest.mark.parametrize("way", ["header", "whole", "ahead"])
def test_a_wait_or_a_stall_can_be_cancelled(moe, tmp_path, kind, reply, way):
    job, ended = Job(), []

    def download():
        try:
            source = HubCheckpoint("acme/tiny", "main", lambda _: tmp_path, Throttle(), job, hub.variables)
            if way == "whole":
                source.fetch([WEIGHTS])
            elif way == "header":
                source.read(WEIGHTS, 0, 9)
            with source.reading([[(WEIGHTS, 100, 200)]]) as read_ahead, read_ahead.task(0):
                source.read(WEIGHTS, 100, 200)
        except CancelledError:
            ended.append(time.monotonic())

    with serving_hub(moe, tmp_path) as hub:
        hub.intercept = lambda request: reply if request.kind == kind else None
        hub.may_close.clear()
        (thread := threading.Thread(target=download)).start()
        eventually(lambda: hub.count(kind))
        job.cancel()
        thread.join(5)
        assert ended


def cause(hub, node, source="acme/tiny", **variables):
    with pytest.raises(PotluckError) as raised:
        add_from(hub, node, source, **variables)
    return raised.value.message


@pytest.mark.parametrize(
    ("kind", "reply", "code", "seconds"),
    [
        ("info", Reply(503), HubCode.FAILING, 61.5),
        ("cdn", Reply(500), HubCode.FAILING, 61.5),
        ("resolve", Reply(429, b"", {"Retry-After": 300}), HubCode.RATE_LIMITED, 2100),
        ("resolve", Reply(429, b"", {"Retry-After": 86400}), HubCode.RATE_LIMITED, 0),
        ("cdn", Reply(0), HubCode.CONNECTION_LOST, 61.5),
        ("cdn", Reply(206), HubCode.STOPS_EARLY, 61.5),
        ("cdn", Reply(403), HubCode.HOST_REFUSED, 1.5),
        ("info", PAGE, HubCode.WRONG_ANSWER, 1.5),
        ("info", Reply(200, b'{"message": "hello"}'), HubCode.WRONG_ANSWER, 1.5),
        ("cdn", PAGE, HubCode.WRONG_ANSWER, 1.5),
        ("cache", PAGE, HubCode.WRONG_ANSWER, 1.5),
        ("resolve", Reply(302, b"", {"Location": "?again"}), HubCode.BAD_REDIRECT, 1.5),
        ("resolve", Reply(302, b"", {"Location": "file:///weights"}), HubCode.BAD_REDIRECT, 1.5),
        ("resolve", refusal(404, "EntryNotFound"), HubCode.NO_SUCH_FILE, 0),
        ("info", Reply(403, b"", {"X-Error-Message": "Access is disabled."}), HubCode.REFUSED, 0),
    ],
)
def test_a_failure_that_lasts_is_given_up_with_its_cause(hub, node, kind, reply, code, seconds):
    hub.intercept = lambda request: reply if request.kind == kind else None
    assert cause(hub, node).code is code and hub.skipped_s == seconds


def test_gated_missing_and_offline_are_told_apart(hub, node, root):
    hub.gate = "hf_member"
    assert cause(hub, node).code is HubCode.GATED_WITHOUT_TOKEN
    assert cause(hub, node, HF_TOKEN="hf_stranger").code is HubCode.GATED
    assert cause(hub, node, HF_TOKEN="hf_토큰").code is HubCode.BAD_TOKEN
    assert cause(hub, node, "acme/absent").code is HubCode.NOT_FOUND
    assert cause(hub, node, "acme/absent", HF_TOKEN="hf_member").code is HubCode.NOT_FOUND
    assert cause(hub, node, HF_HUB_OFFLINE="1").code is HubCode.OFFLINE_MODE
    assert hub.skipped_s == 0 and hub.starts == []
    assert cause(hub, node, HF_ENDPOINT=f"http://127.0.0.1:{free_port()}").code is HubCode.UNREACHABLE
    assert hub.skipped_s < 2
    hub.intercept = first_times(1, Reply(401, b"", {"X-Error-Message": "Invalid credentials"}))
    assert cause(hub, node, HF_TOKEN="hf_revoked").code is HubCode.BAD_TOKEN
    assert add_from(hub, node, HF_TOKEN="hf_member").root == root


def test_a_disk_that_fills_up_is_named_and_the_download_resumes(hub, node, root, monkeypatch):
    downloads = node.store.folder / "downloads"
    with monkeypatch.context() as patch, pytest.raises(PotluckError, match="is too full"):
        patch.setattr(
            "app.store.blobs.spare_space",
            lambda folder: (
                0 if sum(p.stat().st_size for p in downloads.glob("*/*.part")) > 500_000 else 10**9
            ),
        )
        add_from(hub, node)
    assert add_from(hub, node).root == root and hub.starts[1] > 500_000
