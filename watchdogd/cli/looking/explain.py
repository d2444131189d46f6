"""`watchdogd explain`: one run, and the reasoning about it."""

from collections.abc import Sequence

from watchdogd.cli import options
from watchdogd.cli.looking.chart import WIDTH, draw
from watchdogd.cli.looking.policy import policy_lines
from watchdogd.cli.looking.timeline_json import timeline_json
from watchdogd.cli.output import log, streams
from watchdogd.cli.output.page import Page, homely, plain
from watchdogd.core.judging.awaited import Awaited, awaited
from watchdogd.core.judging.cycles import cycle_of
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.rules.quiet import early_resend_at
from watchdogd.core.telling.alerts.needs import why_cancelled
from watchdogd.core.telling.report_json import (
    VERSION,
    Json,
    action_json,
    finding_json,
    healthy_json,
)
from watchdogd.core.telling.reports import MAX_CALLS_LISTED, ActionReport, report_action, report_run
from watchdogd.core.telling.words import finding_words
from watchdogd.core.text import LONGEST_TEXT, named, scrub, short, span
from watchdogd.tools.explain import Explanation
from watchdogd.tools.in_force import in_force
from watchdogd.tools.watcher import Watcher, explain_as_watched


def _budget(case: Case, secrets: Sequence[str]) -> str:
    budget = case.budget
    if budget is None:
        return (
            "None: it waits for its first prompt."
            if case.run.active
            else "None: the run has ended."
        )
    text = f"{span(budget.seconds)}, from budgets.{budget.key}: {budget.explained(secrets)}."
    if (early := case.settings.budgets.early) and early_resend_at(case):
        text += f" It may be resent once before that, after {span(early)}, by budgets.early."
    return text


def _waiting(case: Case) -> list[str]:
    match awaited(case):
        case Awaited.MODEL:
            return ["For the model."]
        case Awaited.TOOL:
            return ["For a tool."]
        case Awaited.HOOK:
            return ["For a hook. While that is at work, the run is not cancelled for silence."]
        case Awaited.PROGRAM if case.own_work:
            return [f"For its own program, whose {case.own_work[0].name} has not returned."]
        case Awaited.PROGRAM:
            return [f"For its own program{', which is stopped' * bool(case.stop)}."]
        case None:
            return []


def _cycle(case: Case, secrets: Sequence[str]) -> Json | None:
    """What the run is repeating, even if that is not yet a finding."""
    if (cycle := cycle_of(case)) is None:
        return None
    if cycle.is_sure:
        reason = f"It surely repeats itself: {cycle.why}."
    else:
        reason = f"A loop is only suspected, and so is never cancelled: {cycle.why}."
    if wait := cycle.why_a_wait(case):
        reason += f" It has budgets.slow_call, since {wait}."
    if (left := cycle.seconds_left(case)) > 0:
        reason += f" It will count as a loop if this goes on for another {span(left)}."
    steps = cycle.repetition.labels[:MAX_CALLS_LISTED]
    return {
        "sure": cycle.is_sure,
        "reason": reason,
        "steps": [scrub(step, secrets, 200).strip() for step in steps],
    }


def _result(explained: Explanation, secrets: Sequence[str]) -> str:
    # Hiding a short secret makes the text longer.
    return scrub(explained.result, secrets, 4 * len(explained.result))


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


def _json(explained: Explanation, watcher: Watcher) -> Json:
    case, secrets = explained.case, watcher.settings.secrets
    return {
        "version": VERSION,
        "run": healthy_json(report_run(case, secrets)) | {"model": case.run.model},
        "waiting_for": awaited(case),
        "timeline": timeline_json(explained.timeline, case, explained.finding, secrets),
        "open_calls": _open_calls(case, secrets),
        "cycle": _cycle(case, secrets),
        "finding": explained.finding and finding_json(explained.finding),
        "budget": {
            "key": case.budget and case.budget.key,
            "reason": scrub(_budget(case, secrets), secrets),
        },
        "owner": {"reason": case.evidence.why, "pids": [p.pid for p in case.evidence.suspects]},
        "settings_from": watcher.source,
        "policy": policy_lines(explained, watcher),
        "result": _result(explained, secrets) or None,
        "chain": [
            {"run_id": run_id, "actions": list(map(action_json, actions))}
            for run_id, actions in _chain(case).items()
        ],
    }


def _is_left_undone(case: Case) -> bool:
    return case.run.is_latest and case.is_undone


def _without_finding(case: Case, silent_seconds: float) -> tuple[str, str]:
    """The run's state, and its colour."""
    if _is_left_undone(case):
        why = "" if case.run.failure else f" {why_cancelled(case)}"
        return f"The job is not finished.{why}", "yellow"
    if case.budget is None:
        return "No problem is open.", "green"
    if case.owner_gone:
        return "Its program is gone. It counts as crashed once its budget ends.", "yellow"
    return f"Healthy. It has been silent for {span(silent_seconds)}.", "green"


def _print(explained: Explanation, watcher: Watcher) -> None:
    secrets = watcher.settings.secrets
    page, case, finding = Page(WIDTH), explained.case, explained.finding
    run = report_run(case, secrets)

    def field(name: str, *texts: str, style: str = "") -> None:
        for number, text in enumerate(texts):
            page.paragraph(plain(text, style), plain(f"{'' if number else name:<9}", "bold"))

    field("Run", f"{run.run_id}, {run.status}, on {case.run.model or 'an unknown model'}")
    field("Agent", named(run.agent_id, run.agent_name))
    field("In", homely(run.workspace), style="cyan")
    page.line()
    timeline = timeline_json(explained.timeline, case, finding, secrets)
    for line in page.lines(draw(timeline, page.width or WIDTH)):
        page.line(line)
    page.line()
    if finding:
        colour = "red" if finding.is_problem else "yellow"
        field("State", f"{finding_words(finding)} ({finding.kind}). {finding.reason}", style=colour)
    else:
        state, colour = _without_finding(case, run.silent_seconds)
        field("State", state, style=colour)
    if cycle := _cycle(case, secrets):
        field("Repeats", *cycle["steps"], cycle["reason"])
    if run.error:
        field("Error", f"{run.error} ({run.error_class})")
    calls = _open_calls(case, secrets)
    shown = [call for call in calls if not call["moved_past"]] or calls[-1:]
    field("In call", *(f"{call['name']} {call['text']}" for call in shown))
    field("Waiting", *_waiting(case))
    field("Budget", scrub(_budget(case, secrets), secrets))
    field("Program", f"{run.owner.capitalize()}: {case.evidence.why}.")
    field("Policy", *policy_lines(explained, watcher))
    field("Settings", f"These are {watcher.whose}.")
    chain = _chain(case)
    if is_linked := len(chain) > 1:
        field("Tries", " > ".join(map(short, chain)))
    done = (action for actions in chain.values() for action in actions)
    field("Done", *(f"{short(a.run_id)}: " * is_linked + log.action_text(a) for a in done))
    field("Result", *_result(explained, secrets).expandtabs(4).splitlines())
    if finding:
        field("Next", finding.advice)
    elif _is_left_undone(case):
        field("Next", "`watchdogd report` says how to resend the job, if you still want it done.")


def explain(typed: str) -> None:
    explained, watcher = explain_as_watched(in_force(options.flags()), typed, streams.warn)
    if options.as_json():
        streams.write_json(_json(explained, watcher))
    else:
        _print(explained, watcher)
