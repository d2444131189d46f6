"""`watchdogd explain`: one run, and the reasoning about it."""

from collections.abc import Sequence

from watchdogd import config
from watchdogd.cli import log, options, streams
from watchdogd.cli.chart import WIDTH, draw
from watchdogd.cli.page import Page, homely, plain
from watchdogd.core.findings import Case, Kind
from watchdogd.core.holds import HoldCode
from watchdogd.core.report_json import VERSION, Json, action_json, finding_json, healthy_json
from watchdogd.core.reports import MAX_CALLS_LISTED, ActionReport, report_action, report_run
from watchdogd.core.text import LONGEST_TEXT, iso, scrub, short, span
from watchdogd.tools import explain as tool
from watchdogd.tools.explain import Explanation, Forecast


def _budget(case: Case) -> str:
    budget = case.budget
    if budget is None:
        return (
            "None: it waits for its first prompt."
            if case.run.active
            else "None: the run has ended."
        )
    return f"{span(budget.seconds)}, from budgets.{budget.key}: {budget.why}."


def _policy(explained: Explanation) -> list[str]:
    """What a daemon with this config does next, and when."""
    finding = explained.finding
    if finding and finding.actions:
        return list(map(_next_step, finding.actions))
    if finding and finding.kind in (Kind.LOOPING_RUN, Kind.RETRY_LOOP, Kind.RUNAWAY_RUN):
        was_nudged = explained.case.log.nudges(explained.case.run.run_id)
        return [
            "It has been nudged, and nothing more is done."
            if was_nudged
            else "It is only reported."
        ]
    if explained.forecast:
        return [_if_it_stays_silent(explained.forecast, explained.case.now)]
    return ["It is only reported." if finding else "Nothing to do."]


def _next_step(held: ActionReport) -> str:
    if held.hold is HoldCode.DRY_RUN:
        return f"Will {held.name} at the next sweep."
    return log.action_text(held) + (f" That lifts at {iso(held.until)}." if held.until else "")


def _if_it_stays_silent(forecast: Forecast, now: float) -> str:
    step = forecast.first_step
    hold = step.hold if step else None
    if step and hold and hold.code is not HoldCode.DRY_RUN and not hold.until:
        return (
            f"If it stays silent for another {span(forecast.stuck_at - now)}, its "
            f"{step.intent.name} will be held ({hold.code}): {hold.reason}"
        )
    at = hold.until if hold and hold.until else forecast.stuck_at
    return f"Will {forecast.choice} the run if it stays silent for another {span(at - now)}."


def _timeline_json(explained: Explanation, secrets: Sequence[str]) -> Json:
    line, repetition, loop = explained.timeline, explained.case.run.trace.repetition, None
    if explained.finding and explained.finding.kind is Kind.LOOPING_RUN:
        start, seconds = max(0.0, repetition.since - line.start), repetition.seconds
        loop = {"start": round(start, 3), "seconds": round(seconds, 3), "rounds": repetition.rounds}
    return {
        "loop": loop,
        "start": iso(line.start),
        "seconds": round(line.end - line.start, 3),
        "events": line.events,
        "activity": line.activity,
        "silences": [
            {"start": round(at - line.start, 3), "seconds": round(s, 3)} for s, at in line.silences
        ],
        "calls": [
            {
                "call_id": scrub(each.call.call_id, secrets, 200),
                "name": scrub(each.call.name, secrets, 80),
                "summary": scrub(each.call.summary, secrets, 120),
                "start": round(each.call.since - line.start, 3),
                "seconds": round((each.until or line.end) - each.call.since, 3),
                "state": each.state,
                "repeats": each.repeats,
                "reports": each.reports,
            }
            for each in line.spans
        ],
    }


def _open_calls(case: Case, secrets: Sequence[str]) -> list[Json]:
    return [
        {
            "name": scrub(call.name, secrets, 80),
            "text": scrub(call.summary, secrets, LONGEST_TEXT),
            "moved_past": case.run.trace.has_moved_past(call),
        }
        for call in case.run.trace.open_calls[-MAX_CALLS_LISTED:]
    ]


def _chain(case: Case) -> dict[str, list[ActionReport]]:
    """The runs that resends link to this one, each with what was done about it."""
    return {
        run_id: [report_action(action) for action in case.log.on(run_id) if action.outcome]
        for run_id in case.log.chain(case.run.run_id)
    }


def _json(explained: Explanation, secrets: Sequence[str]) -> Json:
    case = explained.case
    return {
        "version": VERSION,
        "run": healthy_json(report_run(case, secrets)) | {"model": case.run.model},
        "timeline": _timeline_json(explained, secrets),
        "open_calls": _open_calls(case, secrets),
        "finding": explained.finding and finding_json(explained.finding),
        "budget": {"key": case.budget and case.budget.key, "reason": scrub(_budget(case), secrets)},
        "owner": {"reason": case.evidence.why, "pids": [p.pid for p in case.evidence.suspects]},
        "policy": _policy(explained),
        "chain": [
            {"run_id": run_id, "actions": list(map(action_json, actions))}
            for run_id, actions in _chain(case).items()
        ],
    }


def _print(explained: Explanation, secrets: Sequence[str]) -> None:
    page, case, finding = Page(WIDTH), explained.case, explained.finding
    run = report_run(case, secrets)

    def field(name: str, *texts: str, style: str = "") -> None:
        for number, text in enumerate(texts):
            page.paragraph(plain(text, style), plain(f"{'' if number else name:<9}", "bold"))

    field("Run", f"{run.run_id}, {run.status}, on {case.run.model or 'an unknown model'}")
    field("In", homely(run.workspace), style="cyan")
    page.line()
    for line in page.lines(draw(_timeline_json(explained, secrets))):
        page.line(line)
    page.line()
    if finding:
        colour = "red" if finding.is_problem else "yellow"
        field("Finding", f"{finding.kind}: {finding.reason}", style=colour)
    else:
        silent = f": it has been silent for {span(run.silent_seconds)}" if case.budget else ""
        field("Finding", f"None{silent}.", style="green")
    if run.error:
        field("Error", f"{run.error} ({run.error_class})")
    calls = _open_calls(case, secrets)
    awaited = [call for call in calls if not call["moved_past"]] or calls[-1:]
    field("Open", *(f"{call['name']} {call['text']}" for call in awaited))
    field("Budget", scrub(_budget(case), secrets))
    field("Owner", f"{run.owner.capitalize()}: {case.evidence.why}.")
    field("Policy", *_policy(explained))
    chain = _chain(case)
    if is_linked := len(chain) > 1:
        field("Chain", " > ".join(map(short, chain)))
    done = (action for actions in chain.values() for action in actions)
    field("Done", *(f"{short(a.run_id)}: " * is_linked + log.action_text(a) for a in done))
    if finding:
        field("Next", finding.advice)


def explain(typed: str) -> None:
    settings = config.load(options.flags(), resends=False)
    explained = tool.explain(settings, typed, streams.warn)
    if options.as_json():
        streams.write_json(_json(explained, settings.secrets))
    else:
        _print(explained, settings.secrets)
