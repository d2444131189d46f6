"""Work is never done twice at once, nor again when it is known to be done or is not wanted."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from simulator.history import History

_SAVED_WITHIN = 2.0
"""The SDK has surely saved a checkpoint that came this long before its run stopped."""
_ARRIVES_WITHIN = 1.5
"""A resend that began just before the program gave up may still reach the service."""


def no_overlap(history: History, _: History) -> Iterator[str]:
    """Two executions overlap if their ticks are mixed."""
    tickers = defaultdict(list)
    for line in history.all("tick"):
        tickers[line["effect"]].append(line["by"])
    for effect, each_tick in tickers.items():
        if len(list(groupby(each_tick))) > len(set(each_tick)):
            yield f"{effect} ran twice at once."


def no_repeat(history: History, _: History) -> Iterator[str]:
    for job in history.jobs():
        covered = 0
        for number, each in enumerate(job.tries, 1):
            saved = (note.split() for note in each.brought if note.startswith(f"{job.name} step "))
            covered = max(covered, 0, *(int(words[-1]) for words in saved))
            if repeated := [step for step, _at in each.work if step < covered]:
                yield f"Try {number} of {job.name} repeated the saved steps {repeated}."
            # A hang leaves the SDK all the time that it needs.
            alive_until = min(history.killed_at, (each.stopped_at or 0) + each.has_hung * 3)
            kept = (steps for steps, at in each.saves if at + _SAVED_WITHIN < alive_until)
            covered = max(covered, 0, *kept)


def no_late_resend(history: History, _: History) -> Iterator[str]:
    """A program that has had a job's ending has given it up too."""
    for job in history.jobs():
        for line in filter(None, (job.first("gave_up"), job.ending)):
            is_by_dead_bridge = "error" in line and line["event"] == "gave_up"
            late = (each for each in job.tries[1:] if each.began_at > line["at"] + _ARRIVES_WITHIN)
            if not is_by_dead_bridge and (resend := next(late, None)):
                seconds = resend.began_at - line["at"]
                yield f"Job {job.name} was resent {seconds:.0f} s after it {line['event']}."
                break
