"""What `watchdogd run` does once its program has ended."""

import os
from collections.abc import Sequence
from itertools import pairwise

from watchdogd.core.deciding.holds import HoldCode, Lifts
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.judging.findings import Case
from watchdogd.core.text import scrub
from watchdogd.ledger.exits import Begun
from watchdogd.modes.run.family import Family
from watchdogd.sweep.sweeper import Sweep

JOBS_RECORDED = 1000


def unfinished(sweep: Sweep, family: Family) -> list[Case]:
    """The program's runs that a bridge which it has left may still be driving."""
    return [
        case
        for case in sweep.judgement.cases
        if (case.run.status is Status.RUNNING or case.driver.keeps_ending_back)
        and family.owns(case.store, case.run, case.own_attachment)
    ]


def will_end(case: Case, sweep: Sweep) -> bool:
    """False for a run that has a problem about which nothing is going to be done."""
    run_id = case.run.run_id
    if not any(report.is_problem and report.run_id == run_id for report in sweep.reports):
        return True
    holds = [each.hold for each in sweep.decisions if each.intent.run_id == run_id]
    waits_for_person = any(hold and hold.code is HoldCode.PAUSED for hold in holds)
    return not waits_for_person and any(not h or h.lifts is not Lifts.NOT_BY_ITSELF for h in holds)


def jobs_of(runs: Sequence[tuple[str, Run]], log: ActionLog) -> list[Begun]:
    return [
        Begun(run.run_id, store, run.folder)
        for store, run in runs
        if run.trace.seq is not None and not log.resend_behind(run.run_id)
    ][-JOBS_RECORDED:]


def name_of(command: Sequence[str], secrets: Sequence[str]) -> str:
    """The program, and its script, module or subcommand. Any other word may be a secret."""
    words = [command[0]]
    for number, (before, word) in enumerate(pairwise(command)):
        is_subcommand = number == 0 and word.isalpha()
        if is_subcommand or before == "-m" or os.path.isfile(word):
            words.append(word)
    return scrub(" ".join(map(os.path.basename, words[:2])), secrets, 80)
