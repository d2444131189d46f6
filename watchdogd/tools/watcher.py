"""Explaining a run by the settings of the watchdogd that is watching it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.sweep.scope import Scope
from watchdogd.tools.explain import Explanation, explain, find
from watchdogd.tools.in_force import InForce


class Watcher(NamedTuple):
    settings: Settings
    source: str
    """`daemon`, `run`, or `own` for the command's own settings."""
    whose: str


def explain_as_watched(
    used: InForce, typed: str, warn: Callable[[str], None]
) -> tuple[Explanation, Watcher]:
    # Advice in a dry run never says that watchdogd will see to it.
    is_dry = used.settings.dry_run or not used.are_the_daemons
    settings = replace(used.with_all_stores, dry_run=is_dry)
    source, row = find(settings, typed)
    explained = explain(settings, source, row, warn)
    case = explained.case
    daemon_sees_it = case.attachment or Scope(used.settings, records=False).watches(case.store.path)
    for each in used.spoken_for:
        comes_first = used.comes_before_daemon(each.settings) or not daemon_sees_it
        if comes_first and each.watches(case.run.run_id, case.attachment):
            settings = replace(each.settings, stores=(case.store.path,))
            whose = f"those of the `watchdogd run` of {each.command} (pid {each.pid})"
            return explain(settings, source, row, warn), Watcher(settings, "run", whose)
    return explained, Watcher(used.settings, used.source, used.whose)
