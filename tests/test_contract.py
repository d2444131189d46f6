"""A program written against a release keeps working: no public name is ever lost.

contract.json lists them. A new name must be added there, and to the docs.
"""

import inspect
import json
import re
import shutil

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, RESEND, ROOT, ago, daemon, hears, holder, scan, soon, stop
from watchdogd import guard
from watchdogd.cli.commands.main import main
from watchdogd.config import schema
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import ActionName, Outcome, Verdict, Via
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.awaited import Awaited
from watchdogd.core.judging.error_classes import ErrorClass
from watchdogd.core.judging.findings import Cause, Kind, Level
from watchdogd.core.telling.reports import Resolution, Sequel
from watchdogd.tell.metrics import Metrics
from watchdogd.tools.report.outcomes import Ending, JobOutcome
from watchdogd.tools.report.programs import Fate
from watchdogd.tools.report.setbacks import Trouble

CONTRACT = json.loads((ROOT / "tests/contract.json").read_text())
LISTED_AS = {ActionName: "Step", HoldCode: "Code"}


def declared():
    commands = {"watchdogd": main, **main.commands}
    options = (
        (name, option) for name, c in commands.items() for p in c.params for option in p.opts
    )
    twin = (ROOT / "watchdogd/guard.d.mts").read_text()
    return {
        "commands": set(main.commands),
        "flags": {f"{name} {option}" for name, option in options if option.startswith("--")},
        "config": {*schema.keys(schema.TOP), *schema.keys(schema.WORKSPACE, "workspace.")},
        "values": {
            f"{LISTED_AS.get(enum, enum.__name__)}.{value}"
            for enum in (
                Kind,
                Cause,
                Level,
                Owner,
                ActionName,
                Outcome,
                HoldCode,
                ErrorClass,
                Resolution,
                Via,
                Sequel,
                Trouble,
                Ending,
                Verdict,
                Awaited,
                Fate,
                JobOutcome,
            )
            for value in enum
        },
        "metrics": {m.name for m in Metrics().registry.collect() if m.name.startswith("watchdogd")},
        "guard": {
            f"{name}.{argument}"
            for name in guard.__all__
            for argument in inspect.signature(getattr(guard, name)).parameters
        },
        "twin": set(re.findall(r"(?m)^(?:  (?:readonly )?|export function )(\w+)[?:(]", twin)),
    }


def paths(value, prefix):
    if isinstance(value, list):
        return {prefix, *(path for each in value for path in paths(each, prefix))}
    if isinstance(value, dict):
        return {prefix}.union(*(paths(each, f"{prefix}.{key}") for key, each in value.items()))
    return {prefix}


def printed(lab, store):
    """The JSON names of every command, on a store with something of everything."""
    holder(lab, store)
    store.start("run-well", soon() + 30, call("a", "edit"))
    store.start("run-stuck", ago(HOUR), call("a", "edit"))
    store.start("run-done", ago(2 * HOUR), text())
    store.end("run-done", ago(HOUR + 9))
    for name in "abc":
        store.start(name, ago(9))
        store.end(name, soon() + 31, "ERROR", "Protocol error")
    (lab.home / ".cursor/projects/index.db").write_text("x" * 999)
    lab.state.mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/ledgers/format-1.db", lab.state / "ledger.db")

    keep = ("--set", "keep_history=36500d")
    names = paths(scan(lab, "--all", *RESEND, *keep, "--set", "policy.act_after=1h").json, "scan")
    watching = daemon(lab, *keep)
    hears(watching, "found")
    hears(watching, "store_error")
    store.end("run-stuck", ago(0))
    watching.until(lambda: '"ended"' in watching.out and hears(watching, "resolved"))
    stop(watching)
    names |= paths(watching.said, "event")
    looking = ("explain stuck", "tune", "doctor", "health", "history", "report --since 36500d")
    for command in (*looking, "report --jobs --since 36500d", "pause", "status", "unpause"):
        done = lab.watchdogd(*command.split(), "--json")
        assert done.status in (0, 1, 3)
        names |= paths(done.json, command.split()[0])
    return names


@pytest.mark.parametrize("part", declared())
def test_the_declared_names_are_those_of_the_contract(part):
    assert declared()[part] == set(CONTRACT[part])


def test_the_json_has_every_name_of_the_contract(lab, store):
    assert set(CONTRACT["json"]) - printed(lab, store) == set()


def test_the_manual_has_every_name_of_the_contract():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    # The protocol is between our own files, and no user has to know it.
    names = (name for part in CONTRACT.keys() - {"protocol"} for name in CONTRACT[part])
    leaves = {re.split("[. ]", name)[-1] for name in names}
    assert {leaf for leaf in leaves if leaf not in manual} == set()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", ROOT / "fixtures/README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path if path else page).resolve()
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
