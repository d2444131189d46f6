"""`watchdogd explain`: one run, and the reasoning about it."""

import time
from collections.abc import Sequence

from watchdogd import config
from watchdogd.cli import log, options, streams
from watchdogd.cli.chart import WIDTH, draw
from watchdogd.cli.page import Page, homely, plain
from watchdogd.core.errors import StoreError
from watchdogd.core.findings import Case
from watchdogd.core.gate import HoldCode
from watchdogd.core.report import MAX_CALLS_LISTED, VERSION, Json, action_json, healthy_json
from watchdogd.core.text import LONGEST_TEXT, iso, scrub, short, span
from watchdogd.core.timeline import Timeline, timeline
from watchdogd.modes.by_hand import focus
from watchdogd.stores.source import of_history
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets


def _budget(case: Case) -> str:
    budget = case.budget
    if budget is None:
        return (
            "None: it waits for its first prompt."
            if case.run.active
            else "None: the run has ended."
        )
    return f"{span(budget.seconds)}, from budgets.{budget.key}: {budget.why}."


def _policy(case: Case, finding: Json | None) -> list[str]:
    """What a daemon with this config does next, and when."""
    if finding and finding["actions"]:
        return [
            f"Will {action['name']} at the next sweep."
            if action["hold"] == HoldCode.DRY_RUN
            else log.action_text(action)
            + (f" That lifts at {action['until']}." if "until" in action else "")
            for action in finding["actions"]
        ]
    if (budget := case.budget) and case.silence <= budget.seconds:
        policy = case.settings.policy
        only_reported = case.store.jsonl or (case.run.trace.seq is None and not case.owner_gone)
        choice = (
            "report" if only_reported else policy.choice("orphaned" if case.owner_gone else "stuck")
        )
        left = budget.seconds - case.silence + (0 if choice == "report" else policy.act_after)
        return [f"Will {choice} the run if it stays silent for another {span(left)}."]
    return ["It is only reported." if finding else "Nothing to do."]


def _timeline_json(line: Timeline, secrets: Sequence[str]) -> Json:
    return {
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


def _report(typed: str) -> Json:
    settings = config.load(options.flags(), resends=False)
    sweeper = Sweeper(settings, Outlets(lambda event, fresh: None, streams.warn), record=False)
    run_id = focus(sweeper, typed)
    sweep = sweeper.sweep(time.time())
    survey, secrets = sweep.survey, settings.secrets
    case = next((case for case in survey.cases if case.run.run_id == run_id), None)
    if case is None:
        store = survey.stores[0]
        raise StoreError(f"Cannot read {store.path}: {store.error or 'the run has just left it.'}")
    events = sweeper.surveyor.fleet.sources[case.store.path].events({run_id}, of_history(case.now))
    finding = next(
        (f for f in sweep.findings if run_id in (f["run_id"], *f.get("run_ids", ()))), None
    )
    if finding:
        finding["actions"] = [action for action in finding["actions"] if action["run_id"] == run_id]
    return {
        "version": VERSION,
        "run": healthy_json(case, secrets) | {"model": case.run.model},
        "timeline": _timeline_json(
            timeline(case.run, (event for _, event in events), case.now), secrets
        ),
        "open_calls": [
            {
                "name": scrub(call.name, secrets, 80),
                "text": scrub(call.summary, secrets, LONGEST_TEXT),
                "moved_past": case.run.trace.has_moved_past(call),
            }
            for call in case.run.trace.open_calls[-MAX_CALLS_LISTED:]
        ],
        "finding": finding,
        "budget": {"key": case.budget and case.budget.key, "reason": scrub(_budget(case), secrets)},
        "owner": {"reason": case.evidence.why, "pids": [p.pid for p in case.evidence.suspects]},
        "policy": _policy(case, finding),
        "chain": [
            {"run_id": each, "actions": [action_json(a) for a in case.log.on(each) if a.outcome]}
            for each in case.log.chain(run_id)
        ],
    }


def _print(report: Json) -> None:
    page, run, finding = Page(WIDTH), report["run"], report["finding"]

    def field(name: str, text: str, style: str = "") -> None:
        page.paragraph(plain(text, style), plain(f"{name:<9}", "bold"))

    field("Run", f"{run['run_id']}, {run['status']}, on {run['model'] or 'an unknown model'}")
    field("In", homely(run["workspace"]), "cyan")
    page.line()
    for line in draw(report["timeline"]):
        page.line(line)
    page.line()
    if finding:
        colour = "red" if finding["level"] == "problem" else "yellow"
        field("Finding", f"{finding['kind']}: {finding['reason']}", colour)
    else:
        silent = (
            f": it has been silent for {span(run['silent_seconds'])}"
            if run["budget_seconds"]
            else ""
        )
        field("Finding", f"None{silent}.", "green")
    if run["error"]:
        field("Error", f"{run['error']} ({run['error_class']})")
    awaited = [call for call in report["open_calls"] if not call["moved_past"]]
    for number, call in enumerate(awaited or report["open_calls"][-1:]):
        field("" if number else "Open", f"{call['name']} {call['text']}")
    field("Budget", report["budget"]["reason"])
    field("Owner", f"{run['owner'].capitalize()}: {report['owner']['reason']}.")
    for number, text in enumerate(report["policy"]):
        field("" if number else "Policy", text)
    chain = report["chain"]
    if len(chain) > 1:
        field("Chain", " > ".join(short(link["run_id"]) for link in chain))
    for number, action in enumerate(action for link in chain for action in link["actions"]):
        which = f"{short(action['run_id'])}: " if len(chain) > 1 else ""
        field("" if number else "Done", which + log.action_text(action))
    if finding:
        field("Next", finding["advice"])


def explain(typed: str) -> None:
    report = _report(typed)
    if options.as_json():
        streams.write_json(report)
    else:
        _print(report)
