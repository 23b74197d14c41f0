"""How a donor earns fewer checks."""

import pytest

from app.jobs import Job
from app.schema.requests import RunOptions
from app.swarm.client.trust import FULL_TRUST, TOKENS_AN_HOUR, TRUST_FILE, DonorTrust
from app.swarm.client.verify_policy import NEW_KEY_RATE, TRUSTED_RATE, VerifyPolicy
from tests.support.clock import FakeClock

KEY = "ab" * 32


def rate_after(trust, tokens):
    policy = VerifyPolicy(RunOptions(), False, trust, Job())
    assert policy.call_rate(KEY) == 1  # until it has passed a check in this reply
    policy.note_agreement({KEY: tokens})
    return policy.call_rate(KEY)


def test_many_small_checks_earn_little(tmp_path):
    trust = DonorTrust(tmp_path, FakeClock())
    rates = [rate_after(trust, 1 / 48) for _ in range(24)]  # half of the experts, in one forward pass
    assert rates == sorted(rates, reverse=True) and rates[-1] > 0.85 * NEW_KEY_RATE


def test_no_amount_of_work_earns_full_trust_within_two_hours(tmp_path):
    trust, rates = DonorTrust(tmp_path, clock := FakeClock()), []
    for _ in range(6):
        rates.append(rate_after(trust, 10**6))
        clock.advance(1800)
    assert rates[0] == rates[1] > rates[2] == rates[3] > rates[4] == pytest.approx(TRUSTED_RATE)
    assert trust.tokens(KEY) == FULL_TRUST


def test_trust_outlasts_a_restart_but_not_a_lie(tmp_path):
    trust = DonorTrust(tmp_path, clock := FakeClock())
    trust.credit(KEY, 10**6)
    trust.save()
    again = DonorTrust(tmp_path, clock)
    again.credit(KEY, 10**6)
    assert again.tokens(KEY) == TOKENS_AN_HOUR
    again.forget(KEY)
    assert DonorTrust(tmp_path, clock).tokens(KEY) == 0


def test_a_damaged_file_means_only_more_checks(tmp_path):
    (tmp_path / TRUST_FILE).write_text('{"donors": {"' + KEY + '": {"tokens": -4}}}')
    assert DonorTrust(tmp_path, FakeClock()).tokens(KEY) == 0
