"""What the keys of `top` do. Each runs our own command, and so passes the same gate."""

import json
import subprocess
import sys
from collections.abc import Sequence

from watchdogd import config
from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.telling.report_json import parse_finding
from watchdogd.core.telling.words import action_words
from watchdogd.tools.line import Line


def words_for(step: str, line: Line, text: str = "") -> list[str]:
    run, words = line.case.run, [step, "--store", line.case.store.path]
    # The person has seen whether it has a finding, perhaps by the daemon's budgets, and said yes.
    words += {"cancel": ["--even-if-healthy"], "resend": ["--if-unfinished"]}.get(step, [])
    return [*words, "--", run.run_id, *[text] * bool(text.strip())]


def carry_out(words: Sequence[str], flags: config.Flags, state_dir: str) -> tuple[bool, str]:
    """Whether it was done, and what it said. A resend goes on if `top` is closed."""
    own = [
        *(["--config", flags.config] if flags.config else []),
        *(f"--set={each}" for each in flags.sets),
    ]
    own += ["--dry-run"] * flags.dry_run
    shared = ["--state-dir", state_dir, *own, *["--json"] * (words[0] not in ("pause", "unpause"))]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "watchdogd", *shared, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,
        check=False,
    )
    if not done.stdout.startswith("{"):
        return done.returncode == 0, " ".join((done.stdout or done.stderr).split())
    findings = map(parse_finding, json.loads(done.stdout)["findings"])
    actions = [action for finding in findings for action in finding.actions]
    told = (f"{action_words(action)}. {action.reason}" for action in actions)
    is_done = bool(actions) and all(action.outcome is Outcome.DONE for action in actions)
    return is_done, " ".join(told) or "Nothing was done: the run had moved on."
