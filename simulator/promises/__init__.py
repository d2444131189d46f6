"""What watchdogd promises. Each check yields a sentence for every breach that it finds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from simulator.history import History
from simulator.promises import afterwards, endings, once, one_run, sameness

Check = Callable[[History, History], Iterator[str]]
"""It is given the history of the attached program, and then that of the oracle."""

PROMISES: dict[Check, str] = {
    sameness.unnoticed: (
        "With no fault, your program sees and the service gets just what they do unattached."
    ),
    endings.left_alone: "A healthy run is never cancelled.",
    endings.one_ending: "Each job has one ending.",
    endings.in_time: "That ending comes within the budgets and `resend.max_wait`.",
    endings.finished: "It is `finished`, if the faults left the job a way.",
    sameness.same_settings: "Every try has the job's own mode, model and tools.",
    sameness.same_request: "Every try has the job's request, or a checkpoint that holds it.",
    once.no_overlap: "No side effect overlaps itself.",
    once.no_repeat: "No side effect that a checkpoint covers is repeated.",
    once.no_late_resend: "No resend starts after your program has given the job up.",
    one_run.calls_are_closed: "Every call in the stream is closed.",
    one_run.tokens_add_up: "Tokens add up once.",
    one_run.lookups_agree: "A lookup agrees with the handle.",
    afterwards.report_is_true: '`report` says "undone" of just the jobs that are.',
    afterwards.no_process_is_left: "No process is left behind.",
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
