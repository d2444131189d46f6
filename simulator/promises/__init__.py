"""What watchdogd promises. Each check yields a sentence for every breach that it finds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from simulator.history import History
from simulator.promises import afterwards, endings, once, one_run, sameness

Check = Callable[[History, History], Iterator[str]]
"""It is given the history of the attached program, and then that of the oracle."""

PROMISES: dict[Check, str] = {
    sameness.unnoticed: (
        "With no fault, attaching changes neither your results nor the requests to Cursor."
    ),
    endings.left_alone: (
        "A healthy run is never cancelled while its silences stay within their budgets."
    ),
    endings.one_ending: "Each job has one ending.",
    endings.in_time: (
        "No job is kept waiting for longer than the budgets and `resend.max_wait` allow."
    ),
    endings.finished: (
        "A job that hangs or fails is resent and finishes, unless an exception applies."
    ),
    sameness.same_settings: "Every try has the job's own mode, model, tools and async context.",
    sameness.same_request: (
        "Every try gets the job's prompt and steers, directly or from a checkpoint."
    ),
    once.no_overlap: "Two copies of one side effect never run at once.",
    once.no_repeat: "A side effect that is saved in a checkpoint is never repeated.",
    once.no_late_resend: (
        "No resend starts after your program has cancelled the job or closed its agent."
    ),
    one_run.calls_are_closed: (
        "In a job that watchdogd acted on, every tool call in the stream gets an end."
    ),
    one_run.tokens_add_up: "The tokens of each try are counted once.",
    one_run.lookups_agree: "A run that you look up gives the same result as your own `Run`.",
    afterwards.report_is_true: (
        "`report` lists an agent's latest job if it is left undone, and not otherwise."
    ),
    afterwards.no_process_is_left: (
        'With `policy.blocked_owner = "terminate"`, a program that dies leaves no process behind.'
    ),
    afterwards.no_key_on_disk: "No API key is in watchdogd's files or its log.",
    afterwards.nothing_crashes: "watchdogd crashes neither your program nor itself.",
}


class Breach(NamedTuple):
    promise: str
    detail: str


def breaches(history: History, bare: History) -> list[Breach]:
    return [
        Breach(promise, detail)
        for check, promise in PROMISES.items()
        for detail in check(history, bare)
    ]
