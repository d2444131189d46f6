"""What `explain` says that the policy will do next, and when."""

from watchdogd.cli.output import log
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.judging.cycles import cycle_of
from watchdogd.core.judging.findings import Kind
from watchdogd.core.telling.reports import ActionReport
from watchdogd.core.telling.words import TO_DO, hold_words
from watchdogd.core.text import span
from watchdogd.tools.explain import Explanation, Forecast
from watchdogd.tools.line import if_it_goes_on
from watchdogd.tools.watcher import Watcher


def policy_lines(explained: Explanation, watcher: Watcher) -> list[str]:
    if watcher.source == "daemon" and not watcher.settings.admits(explained.case.run.folder):
        return ["Nothing: the daemon's --workspace leaves this run out."]
    if watcher.source == "own":
        return ["No watchdogd is at work with these settings.", *_steps(explained, "Would")]
    if watcher.settings.dry_run:
        return ["This is a dry run, so nothing is done.", *_steps(explained, "Would")]
    return _steps(explained, "Will")


def _steps(explained: Explanation, will: str) -> list[str]:
    case, finding = explained.case, explained.finding
    if finding and finding.actions:
        return [_next_step(held, case.now, will) for held in finding.actions]
    if finding and finding.kind in (Kind.LOOPING_RUN, Kind.RETRY_LOOP, Kind.RUNAWAY_RUN):
        if case.log.nudges(case.run.run_id):
            return ["It has been nudged, and nothing more is done."]
        return ["It is only reported."]
    lines = []
    is_healthy = finding is None or not finding.is_problem
    if is_healthy and (cycle := cycle_of(case)) and cycle.is_going_round(case.now):
        action, left = if_it_goes_on(case, cycle).action, span(cycle.seconds_left(case))
        lines.append(f"{will} {action} the run if it repeats itself for another {left}.")
    if explained.forecast:
        lines.append(_if_it_stays_silent(explained.forecast, case.now, will))
    return lines or ["It is only reported." if finding else "Nothing to do."]


def _next_step(held: ActionReport, now: float, will: str) -> str:
    if held.hold is HoldCode.DRY_RUN:
        return f"{will} {TO_DO[held.name]} now."
    text = log.action_text(held, with_code=True)
    if held.until:
        text += f" That wait ends in {span(held.until - now)}."
    return text


def _if_it_stays_silent(forecast: Forecast, now: float, will: str) -> str:
    step = forecast.first_step
    hold = step.hold if step else None
    does = "stays silent" if forecast.is_for_silence else "goes on"
    if step and hold and hold.code is not HoldCode.DRY_RUN and not hold.until:
        return (
            f"Even if it {does} for another {span(forecast.due_at - now)}, "
            f"{hold_words(step.intent.name, hold.code)} ({hold.code}). {hold.reason}"
        )
    at = hold.until if hold and hold.until else forecast.due_at
    return f"{will} {forecast.choice} the run if it {does} for another {span(at - now)}."
