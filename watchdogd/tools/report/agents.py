"""Whose job it is."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.facts.model import Run
from watchdogd.core.telling.reports import name_of


class Agent(NamedTuple):
    agent_id: str
    agent_name: str | None
    """Cleaned of secrets."""
    workspace: str


def agent_of(run: Run, secrets: Sequence[str]) -> Agent:
    # Many jobs have the same workspace, and need only one copy of it.
    return Agent(run.agent_id, name_of(run, secrets), sys.intern(run.folder))
