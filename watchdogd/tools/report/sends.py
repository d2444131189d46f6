"""A `send` that hung or failed has a record of its own, and may have made runs too: one job."""

import math
from collections import defaultdict
from collections.abc import Collection

from watchdogd.owners.attached.programs import Attached
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.outcomes import Ending, JobOutcome


def with_sends_joined(jobs: Collection[Job], records: Attached) -> list[Job]:
    sends = [
        (job, record.for_agent)
        for job in jobs
        if job.call and (record := records.by_run.get(job.run_ids[0])) and record.for_agent
    ]
    agent_ids = {agent_id for _, agent_id in sends}
    by_agent = defaultdict(list)
    for job in (job for job in jobs if job.agent.agent_id in agent_ids):
        by_agent[job.agent.agent_id].append(job)

    replaced: set[str] = set()
    joined = []
    for send, agent_id in sends:
        made = [job for job in by_agent[agent_id] if _began_during(job, send)]
        made.sort(key=lambda job: job.started_at or 0.0)
        if made and send.outcome is JobOutcome.FINISHED:
            joined.append(_joined(send, last := made.pop()))
            replaced |= {send.run_ids[0], last.run_ids[0]}
        replaced |= {job.run_ids[0] for job in made if _says_nothing_more(job)}
    return [*(job for job in jobs if job.run_ids[0] not in replaced), *joined]


def _began_during(job: Job, send: Job) -> bool:
    return (send.started_at or 0.0) <= (job.started_at or -1.0) <= (send.ended_at or math.inf)


def _says_nothing_more(job: Job) -> bool:
    """Of the run that a try at a send left behind."""
    return not job.setbacks and job.ending in (Ending.STOPPED, Ending.RUNNING)


def _joined(send: Job, job: Job) -> Job:
    """The send's last try is the job's first run."""
    return job._replace(
        run_ids=(*send.run_ids[:-1], *job.run_ids),
        started_at=send.started_at,
        setbacks=(*send.setbacks, *job.setbacks),
        steps=(*send.steps, *job.steps),
    )
