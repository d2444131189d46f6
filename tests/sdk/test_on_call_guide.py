"""Each command of the guide for being on call, as it is written."""

import re
import shlex

import pytest

from fixtures.lab import until
from tests.support import ROOT, daemon, hears, says

GUIDE = (ROOT / "docs/on-call.md").read_text()


@pytest.mark.full
def test_someone_on_call_can_follow_it(lab, webhook):
    [config] = re.findall(r"```toml\n(.*?)```", GUIDE, re.S)
    (file := lab.home / ".config/watchdogd/config.toml").parent.mkdir(parents=True)
    file.write_text(re.sub(r"slack://[^\"]+", f"json://127.0.0.1:{webhook.server_port}", config))
    lab.attach()
    watching = daemon(lab, "--idle", "1s", "--set", "budgets.loop=1s")
    hung = lab.hung(agent_name="fix-checkout")
    looping = lab.program("loop deaf", name="docs", agent_name="changelog")
    hears(watching, "found", "stuck_run")
    hears(watching, "found", "looping_run")

    printed = {}
    for line in re.findall(r"(?m)^(?:\$ )?watchdogd (.*)", "".join(GUIDE.split("```")[1::2])):
        words = shlex.split(line, comments=True)
        printed[" ".join(words[:2])] = says(lab, *words).out

    assert (hung.hears("waited"), looping.hears("waited")) == ("finished", "cancelled")
    assert "stuck: edit notes.txt" in printed["status"] and "Nudged." in printed["history"]
    assert "watchdogd resend" in printed["explain fix-checkout"].partition("\nNext")[2]
    until(lambda: "test" in str(webhook.titles()).lower())
