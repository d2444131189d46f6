"""When an alert is over. That takes proof: a problem that has only aged out has none."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from watchdogd.core.facts.action_log import Verdict
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case, Level
from watchdogd.core.judging.outage import output_since
from watchdogd.core.judging.undone import was_cancelled_on_purpose
from watchdogd.core.telling.alerts.alert import Alert
from watchdogd.core.telling.lifecycle import Moment
from watchdogd.core.telling.reports import Announcement, Resolution, Sequel, UnreadableStore
from watchdogd.core.text import count, is_under


class Ending(NamedTuple):
    summary: str
    resolution: Resolution = Resolution.ENDED
    sequel: Sequel | None = None
    explanation: str = ""
    command: tuple[str, ...] = ()


def of_jobs(open_alerts: Mapping[str, Alert], moment: Moment) -> Iterator[tuple[str, Ending]]:
    """By topic, which for a job is its agent. The agent's latest run is the proof."""
    judgement = moment.judgement
    troubled = {f.case.run.run_id for f in judgement.findings if f.level is Level.PROBLEM}
    troubled |= moment.changing | judgement.moved
    for case in judgement.cases:
        alert = open_alerts.get(case.run.agent_id)
        if alert and case.run.is_latest and case.run.run_id not in troubled:
            assert isinstance(alert.told, Announcement)
            if ending := _of_job(alert.told, case):
                yield alert.topic, ending


def _of_job(told: Announcement, latest: Case) -> Ending | None:
    run, log = latest.run, latest.log
    is_same_run = run.run_id == told.finding.run_id
    is_same_job = told.finding.run_id in log.chain(run.run_id)
    # A `send` that hung has no run, so the agent's latest may be an older one.
    if not is_same_job and run.last_activity <= (told.finding.since or 0.0):
        return None
    if run.status is Status.FINISHED or (run.work_is_done and not run.active):
        sequel, how = Sequel.FINISHED, "has finished"
    elif run.active and output_since(told.at if is_same_run else 0.0, [run]):
        sequel, how = Sequel.GOES_ON, "is running"
    elif not run.active and is_same_job and _was_stopped_on_purpose(latest):
        explanation = "A person or its program cancelled the job, so it is not finished."
        resolution = Resolution.ENDED if is_same_run else Resolution.SUPERSEDED
        return Ending("The job was stopped on purpose", resolution, Sequel.UNFINISHED, explanation)
    else:
        return None
    if is_same_run:
        resolution = Resolution.RECOVERED if run.active else Resolution.ENDED
        return Ending(f"The job {how}", resolution, sequel)
    if is_same_job:
        return Ending(f"The job was resent, and {how}", Resolution.SUPERSEDED, sequel)
    explanation = (
        f"A newer request {how} on the same agent. "
        "If that was not a retry, the earlier job is still not finished."
    )
    return Ending("The agent has moved on", Resolution.SUPERSEDED, sequel, explanation)


def _was_stopped_on_purpose(case: Case) -> bool:
    run, log = case.run, case.log
    by_its_program = run.status is Status.CANCELLED and not (
        run.error or log.interruption(run.run_id) or log.resend_behind(run.run_id)
    )
    return by_its_program or was_cancelled_on_purpose(run, log, case.own_attachment)


def of_store(store: UnreadableStore, moment: Moment, *, exists: bool) -> Ending | None:
    """Not while another store has the same error, since the one alert spoke for all."""
    errors = {each.path: each.error for each in moment.judgement.stores}
    if store.error in errors.values():
        return None
    if not exists:
        return Ending("The store that could not be read is gone")
    is_read = any(is_under(path, store.path) for path in errors) and not errors.get(store.path)
    return Ending("The store can be read again") if is_read else None


def of_outage(alert: Alert, still_open: Iterable[Alert], moment: Moment) -> Ending | None:
    judgement, since = moment.judgement, alert.told.at
    if judgement.outage and judgement.outage.id == alert.topic:
        return None
    probes = (each for each in moment.log.probes if (each.closed_at or 0.0) > since)
    has_worked = any(each.verdict is Verdict.WORKS for each in probes)
    if not has_worked and not output_since(since, [case.run for case in judgement.cases]):
        return None
    jobs_undone = sum(_is_left_by(alert, each, moment) for each in still_open)
    if not jobs_undone:
        return Ending("The service works again", Resolution.RECOVERED)
    return Ending(
        f"The service works again, but the outage left {count(jobs_undone, 'job')} undone",
        Resolution.RECOVERED,
        Sequel.UNFINISHED,
        "To list each job, with the command that resends it:",
        ("watchdogd", "report"),
    )


def _is_left_by(outage: Alert, job: Alert, moment: Moment) -> bool:
    """The first few failed before it was known to be an outage, and had alerts of their own."""
    if job.is_silent:
        return job.told.at >= outage.told.at
    told = job.told
    failed = moment.judgement.failed_in_outages
    return isinstance(told, Announcement) and told.finding.run_id in failed
