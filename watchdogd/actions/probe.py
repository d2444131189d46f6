"""For `doctor`: start a bridge in a scratch HOME and, if asked, send one prompt with no tools."""

import json
import os
import signal
import subprocess
import sys
import tempfile

from watchdogd.actions import launcher
from watchdogd.actions.job import Hung, deadline

PROMPT = "Reply with the single word: ok"
ANSWER_WITHIN = 120.0


def probe(timeout: float, api_key: str | None = None, model: str = "") -> str | None:
    """What went wrong, or None. With no key it only starts the bridge."""
    claim = os.urandom(12).hex()
    order = {"claim": claim, "timeout": timeout, "api_key": api_key, "model": model}
    done = subprocess.run(
        launcher.python(__name__),
        input=json.dumps(order),
        env=launcher.environment(claim),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return None
    return (done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"])[-1]


def _try(claim: str, timeout: float, api_key: str | None, model: str) -> str | None:
    from cursor_sdk import AgentOptions, LocalAgentOptions

    from watchdogd.actions.bridge import launched

    with tempfile.TemporaryDirectory(prefix="watchdogd-probe-") as scratch:
        os.mkdir(workspace := os.path.join(scratch, "workspace"))
        with launched(workspace, scratch, claim, timeout) as client:
            if api_key is None:
                return None
            local = LocalAgentOptions(cwd=workspace)
            with deadline(ANSWER_WITHIN):
                agent = client.create_agent(
                    AgentOptions(model=model, api_key=api_key, tools=[], local=local)
                )
                result = agent.send(PROMPT).wait()
            if result.status == "finished":
                return None
            return result.error_message or f"the run ended as {result.status}"


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was stopped"))
    try:
        failure = _try(**json.load(sys.stdin))
    except (Exception, Hung) as error:
        failure = str(error) or type(error).__name__
    sys.exit(failure and " ".join(failure.split()))
