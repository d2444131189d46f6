"""What a `watchdogd run` says of itself, so that `status`, `top` and `explain` know of it."""

import json
import os
from collections.abc import Sequence

from watchdogd.config.shared import settings_json
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.judgement import Judgement
from watchdogd.ledger.heartbeat import Heartbeat
from watchdogd.modes.run.aftermath import name_of
from watchdogd.sweep.scope import Scope


class Presence:
    def __init__(self, scope: Scope, command: Sequence[str]) -> None:
        settings = scope.settings
        self._poll = settings.poll
        self._heartbeat = Heartbeat(settings.state_dir, "run")
        self._about = {
            "pid": os.getpid(),
            "command": name_of(command, settings.secrets),
            "mark": scope.mark,
            "settings": settings_json(settings),
        }

    def show(self, stores: Sequence[str], judgement: Judgement) -> None:
        """After each sweep. Only `run` can tell which runs an unattached program has."""
        runs = (case.run for case in judgement.cases)
        run_ids = sorted(run.run_id for run in runs if run.status is not Status.FINISHED)
        note = self._about | {"stores": stores, "runs": run_ids}
        self._heartbeat.beat(self._poll, json.dumps(note))

    def close(self) -> None:
        self._heartbeat.close()
