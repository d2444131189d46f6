"""Which errors a resend helps, and how long it waits."""

import pytest

from fixtures.builder import text
from tests.support import MINUTE, soon
from watchdogd.core.deciding.backoff import capacity_backoff
from watchdogd.core.settings import Resend

CLASSES = {
    "transient": [
        "[deadline_exceeded] bidi_append_deadline_exceeded: append seqno=0",
        "[deadline_exceeded] the operation timed out",
        "[internal] HTTP/2 keepalive ping timed out after 5000ms",
        "[internal] Stream closed with error code NGHTTP2_INTERNAL_ERROR",
        "[aborted] read ECONNRESET",
        "[unknown] write EPIPE",
        "getaddrinfo EAI_AGAIN example.invalid",
        "connect ECONNREFUSED 127.0.0.1:1",
        "socket hang up",
        "Connection failed repeatedly",
        "Provider Error This might be temporary - please try again in a moment.",
        "[resource_exhausted] Error",
        "High Load We're experiencing high demand. Please upgrade to Pro, or switch models.",
    ],
    "permanent": [
        "[resource_exhausted] You're out of usage",
        "[unauthenticated] INVALID API KEY",
        "You have an unpaid invoice Pay your invoice in Stripe to resume requests.",
        "[resource_exhausted] Spend limit reached. Try again in 12 days.",
        "Model not available This model provider is not supported in your region.",
        "Named models unavailable Free plans can only use Auto.",
        "Your account has been suspended.",
        "This model is no longer supported.",
        "[internal] Stream closed with error code NGHTTP2_FRAME_SIZE_ERROR",
    ],
    "once": ["[unauthenticated] Error", "[internal] Protocol error", "database is locked"],
    "unknown": ["something else", None],
}


def fail(store, error, name="run-1", *messages, agent=None):
    store.start(name, noon := soon(), *messages, agent=agent)
    store.end(name, noon, "ERROR", error)
    return noon


@pytest.mark.parametrize(
    ("error", "error_class"), [(error, name) for name in CLASSES for error in CLASSES[name]]
)
def test_a_failed_run_has_the_class_of_its_error(store, watch, error, error_class):
    [finding] = watch().at(fail(store, error, "run-1", text()) + 1)
    assert (finding["kind"], finding["error"]) == ("failed_run", error)
    assert finding["error_class"] == error_class


def test_a_users_own_phrases_come_before_ours(store, watch):
    fail(store, "Flux capacitor: billing period", "run-1", text())
    noon = fail(store, "[unavailable] Blocked by ACME proxy", "run-2", text())
    own = ("errors.transient=FLUX capacitor", 'errors.permanent=["acme proxy"]')

    assert watch(action="resend").holds(noon + 9) == [
        ("resend", "error_class"),
        ("resend", "dry_run"),
    ]
    assert watch(*own, action="resend").holds(noon + 9) == [
        ("resend", "dry_run"),
        ("resend", "error_class"),
    ]


def test_an_error_that_a_user_calls_permanent_is_no_outage(store, watch):
    noon = max(fail(store, "Odd trouble", name) for name in "abc")
    assert watch().kinds(noon + 1) == [("outage", None)]
    assert watch("errors.permanent=odd").kinds(noon + 1) == [("failed_run", None)] * 3


@pytest.mark.parametrize("attempts", [1, 3, 5])
def test_the_attempts_at_capacity_span_about_half_an_hour(attempts):
    resend = Resend(attempts=attempts)
    waits = [capacity_backoff(resend, n, f"run-{n}") for n in range(1, attempts + 1)]
    assert 22 * MINUTE < sum(waits) <= 30 * MINUTE


def test_a_resend_at_capacity_waits_minutes(store, watch):
    noon = fail(store, "High Load", "run-1", text())
    assert watch(action="resend").holds(noon + 3 * MINUTE) == [("resend", "backoff")]
    assert watch(action="resend").holds(noon + 5 * MINUTE) == [("resend", "dry_run")]


@pytest.mark.parametrize(("earlier", "advised"), [(None, True), ("ECONNRESET", False)])
def test_repeated_empty_errors_on_one_agent_advise_a_new_one(store, watch, earlier, advised):
    fail(store, earlier, "run-1", agent="a")
    [finding] = watch().at(fail(store, None, "run-2", agent="a") + 1)
    assert ("new agent" in finding["advice"]) is advised


def test_a_run_that_failed_after_its_turn_had_ended_is_not_resent(store, watch):
    noon = fail(store, "ECONNRESET", "run-1", text(), {"type": "usage"})
    assert watch(action="resend").holds(noon + 9) == [("resend", "turn_ended")]


@pytest.mark.parametrize("error", ["[internal] Blob not found: 10,47", "Conversation Too Long"])
def test_an_error_that_breaks_its_agent_is_no_outage_and_calls_for_a_new_agent(store, watch, error):
    noon = max(fail(store, error, name) for name in "abc")

    findings = watch(action="resend").at(noon + 9)

    assert [each["error_class"] for each in findings] == ["broken_agent"] * 3
    assert [each["actions"][0]["hold"] for each in findings] == ["error_class"] * 3
    assert "new agent" in findings[0]["advice"]


def test_a_closed_writable_iterable_is_worth_a_resend(store, watch):
    noon = fail(store, "WritableIterable is closed", "run-1", text())
    assert watch(action="resend").holds(noon + 9) == [("resend", "dry_run")]


def test_repeated_failures_of_one_agent_are_no_outage(store, watch):
    noon = max(fail(store, "Protocol error", name, agent="one") for name in "abc")
    assert watch().kinds(noon + 1) == [("failed_run", None)]
