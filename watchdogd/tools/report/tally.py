"""Turning each batch of stores into small records: jobs, undone work and counts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import ActionLog, ActionName, Outcome
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.trace import Trace
from watchdogd.ledger import Ledger
from watchdogd.owners.attached.programs import Attached
from watchdogd.owners.attached.records import Records
from watchdogd.tools.impatience import GaveUp, given_up
from watchdogd.tools.report.batches import Batch
from watchdogd.tools.report.jobs import Facts, Job, job_from, job_without_store, may_be_unsent
from watchdogd.tools.report.recorded import Recorded
from watchdogd.tools.report.setbacks import Setback, failure_of, may_have_woken
from watchdogd.tools.report.undone import Look, Undone, looks_at

_LOGS_AT_ONCE = 500


class Tally:
    """All is kept by id, so that a copy of a store does not count twice."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        recorded: Recorded,
        period: tuple[float, float],
        now: float,
    ) -> None:
        self._settings, self._ledger, self._recorded = settings, ledger, recorded
        (self._since, self._until), self._now = period, now
        self.records = Attached(Records(settings.state_dir).read())
        self.jobs: dict[str, Job] = {}
        """Those of the period, by first run."""
        self.other_jobs: dict[str, Job] = {}
        """Those from outside the period that were asked for."""
        self.undone: dict[str, Undone] = {}
        self.statuses: dict[str, Status] = {}
        """Of the runs that were under way in the period."""
        self.actions: dict[int, ActionName] = {}
        """Those that were done in the period."""
        self.given_up: dict[str, GaveUp] = {}

    def add(self, batch: Batch, asked_for: Mapping[str, Collection[str]]) -> None:
        """`asked_for` has runs by store. Their jobs are read, however old they are."""
        wanted = batch.in_period | (batch.unfinished & self._recorded.troubled.keys())
        for source in batch.sources:
            wanted |= batch.find(source, asked_for.get(source.path, ()))
        log = self._log_about(batch.source_of)
        chains = _chains(wanted, batch, log)
        looks = self._read_closely(batch, chains, log)
        self.undone |= {run_id: look.undone for run_id, look in looks.items() if look.undone}

        turns = {(run.agent_id, run.turn): run for run in batch.runs.values()}
        setbacks = self._setbacks(batch, log)
        for chain in (chain for chain in chains if chain[-1] in batch.runs):
            last = batch.runs[chain[-1]]
            facts = Facts(
                run_ids=chain,
                runs=[batch.runs[run_id] for run_id in chain if run_id in batch.runs],
                setbacks=[each for run_id in chain for each in setbacks.get(run_id, ())],
                log=log,
                record=self.records.by_run.get(last.run_id),
                look=looks.get(last.run_id),
                next_run=turns.get((last.agent_id, last.turn + 1)),
            )
            is_in_period = facts.setbacks or batch.in_period.intersection(chain)
            job = job_from(facts, self._settings.secrets, self._now)
            (self.jobs if is_in_period else self.other_jobs)[chain[0]] = job

        in_period = batch.with_sources(batch.in_period)
        self.statuses |= {run.run_id: run.status for _, run in in_period if not run.call}
        for run, silence in given_up(in_period, log, self._now):
            self.given_up[run.run_id] = GaveUp(run._replace(trace=Trace()), silence)

    def add_what_no_store_has(self) -> None:
        """For the runs and processes that only the ledger knows of. Call it last."""
        known = (run_id for job in self.jobs.values() for run_id in job.run_ids)
        left = sorted(self._recorded.run_ids.difference(known))
        for start in range(0, len(left), _LOGS_AT_ONCE):
            log = self._log_about(run_ids := left[start : start + _LOGS_AT_ONCE])
            for run_id in (each for each in run_ids if each in self._recorded.troubled):
                chain = log.chain(run_id)
                if setbacks := [each for link in chain for each in self._found(link, log)]:
                    troubled = self._recorded.troubled[run_id]
                    self.jobs[chain[0]] = job_without_store(chain, troubled, setbacks, log)
                # A long ledger has very many of these, and the job now has all that they say.
                for link in chain:
                    self._recorded.troubled.pop(link, None)

    def _log_about(self, run_ids: Iterable[str]) -> ActionLog:
        """Its actions are counted on the way."""
        log = self._ledger.actions.about(run_ids)
        self.actions |= {
            action.id: action.name
            for action in log.actions
            if action.outcome is Outcome.DONE and self._since <= action.started_at <= self._until
        }
        return log

    def _read_closely(
        self, batch: Batch, chains: Iterable[Sequence[str]], log: ActionLog
    ) -> dict[str, Look]:
        """Gives a trace to each run that needs one. Returns the looks, by run."""
        unfinished = batch.with_sources(batch.unfinished - self._never_sent(batch, log))
        looks = list(looks_at(unfinished, log, self.records, self._settings, self._now))
        batch.runs |= {look.run.run_id: look.run for look in looks}
        links = (run_id for chain in chains for run_id in chain)
        batch.read_in_full(each for each in links if self._needs_events(batch.runs.get(each), log))
        # A look at an older run goes by its row, which does not show that its turn had ended.
        return {
            run_id: look._replace(undone=None) if batch.runs[run_id].work_is_done else look
            for run_id, look in ((look.run.run_id, look) for look in looks)
        }

    def _needs_events(self, run: Run | None, log: ActionLog) -> bool:
        """They show when a run that went wrong had its last output, and if its turn had ended."""
        if run is None:
            return True
        if run.status is Status.FINISHED or run.trace.seq is not None:
            return False
        is_ours = run.run_id in self._recorded.troubled or bool(log.on(run.run_id))
        is_plain_cancel = run.status is Status.CANCELLED and not run.error and not is_ours
        return not is_plain_cancel or may_be_unsent(run)

    def _never_sent(self, batch: Batch, log: ActionLog) -> set[str]:
        """We cancel the first run of an agent that was never used. No work is lost by that."""
        suspects = (run_id for run_id in batch.unfinished if may_be_unsent(batch.runs[run_id]))
        cancels = [each.id for run_id in suspects for each in log.on(run_id, ActionName.CANCEL)]
        findings = self._ledger.actions.findings_behind(cancels).values() if cancels else ()
        return {f.run.run_id for f in findings if f.run and f.run.status is Status.QUEUED}

    def _found(self, run_id: str, log: ActionLog) -> list[Setback]:
        troubled = self._recorded.troubled.get(run_id)
        found = troubled.setbacks if troubled else []
        return [each for each in found if not each.is_notice or log.was_cancelled_early(run_id)]

    def _setbacks(self, batch: Batch, log: ActionLog) -> dict[str, list[Setback]]:
        """By run."""
        found = {run_id: own for run_id in batch.source_of if (own := self._found(run_id, log))}
        found |= dict(_with_wakings(found, batch))
        for _, run in batch.with_sources(batch.in_period):
            if run.status is Status.ERROR and (run.ended_at or 0.0) <= self._until:
                found.setdefault(run.run_id, []).append(failure_of(run, self._settings.secrets))
        return found


def _chains(run_ids: Iterable[str], batch: Batch, log: ActionLog) -> list[list[str]]:
    """The runs of each job. The batch learns which store has those that it has not read."""
    chains = {}
    for run_id in run_ids:
        chain = log.chain(run_id)
        chains[chain[0]] = chain
        batch.source_of |= dict.fromkeys(chain, batch.source_of[run_id])
    return list(chains.values())


def _with_wakings(
    found: Mapping[str, Sequence[Setback]], batch: Batch
) -> Iterator[tuple[str, list[Setback]]]:
    """A scan from cron may see only much later that a silent run went on, or never see it."""
    silences = {
        run_id: times
        for run_id in found.keys() & batch.runs.keys()
        if (times := [s.told.at for s in found[run_id] if may_have_woken(s, batch.runs[run_id])])
    }
    for run_id, outputs in batch.next_outputs(silences).items():
        ended_at = batch.runs[run_id].ended_at
        in_time = [at for at in outputs if ended_at is None or at <= ended_at]
        yield run_id, [_woken(each, in_time) for each in found[run_id]]


def _woken(setback: Setback, outputs: Sequence[float]) -> Setback:
    times = [at for at in outputs if at > setback.told.at and setback.is_silence]
    times += [setback.recovered_at] if setback.recovered_at else []
    return setback._replace(recovered_at=min(times, default=None))
