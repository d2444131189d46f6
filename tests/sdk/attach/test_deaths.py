"""When a program, its bridge or its files go, watchdogd says truly what became of the work."""

import shutil
import sys
import time

import pytest

from fixtures import plays, sdks
from fixtures.lab import is_running, kill, until
from tests.sdk.attach.scripts import EVERY_SDK, command, let_go_on, prompts, start, told
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    daemon,
    done,
    events,
    hears,
    hears_action,
    is_held,
    keyless_daemon,
    ledger,
    records,
    says,
    scan,
    stop,
    sweeps,
)
from watchdogd.system import system

QUEUE = """
for number, play in enumerate(("finish", "finish", "paused", "finish"), 1):
    try:
        with Agent.create(dataclasses.replace(options, name=f"job-{number}")) as agent:
            run = agent.send(f"play: {play}")
            for message in run.messages():
                tell(type=message.type)
            tell(job=run.wait().status)
    except Exception as error:
        tell(job=type(error).__name__)
        wait_for("go")
"""


def supervised(lab, *command_line, attach=True):
    lab.env.pop("NODE_OPTIONS", None)
    flags = ("--action", "resend", "--set", "resend.tools=all", *["--attach"] * attach)
    return lab.watchdogd("run", *flags, "--", *command_line)


def program_of(running, typed):
    words = [str(word) for word in typed]
    return next(child for child in running.process.children() if child.cmdline() == words)


def in_its_third_job(lab, attach, status=0):
    """Returns `run`, the queue's Python process, and its bridge's processes."""
    typed = command(lab, PY, python=f"{QUEUE}raise SystemExit({status})")
    running = supervised(lab, *typed, attach=attach)
    running.until(lambda: told(running, "type").count("tool_call") == 2)
    third = until(lambda: lab._select("SELECT run_id FROM runs WHERE status = 'RUNNING'"))[0]
    until(lambda: lab._has_checkpoint(third["run_id"]))
    # Without attach, `run` tells its program's runs by the files that it sees that have open.
    seen_by = time.time() + (0 if attach else 2)
    until(lambda: time.time() > seen_by)
    python = program_of(running, typed)
    return running, python, python.children(recursive=True)


def fates(lab):
    [program] = says(lab, "report", "--json").json["programs"]
    return program["signal"], {job["agent_name"]: job["fate"] for job in program["jobs"]}


def report_text(lab):
    return " ".join(says(lab, "report").out.split())


FIRST_TWO = {"job-1": "done", "job-2": "done"}


@pytest.mark.parametrize("attach", [True, False])
def test_when_only_python_dies_run_sees_its_job_to_the_end_and_then_ends_the_bridge(lab, attach):
    running, python, bridge = in_its_third_job(lab, attach)

    kill([python])
    running.until(lambda: "still at work" in running.err)
    lab.backend.woken.set()

    assert running.status == 137 and not any(map(is_running, bridge)), str(running)
    assert " MB" in running.err and len(prompts(lab)) == 3
    assert fates(lab) == (9, FIRST_TWO | {"job-3": "done_after_exit"})
    assert "never got the result. Do not run it again." in report_text(lab)
    assert "still undone: none" in report_text(lab)


@pytest.mark.parametrize("attach", [True, False])
@pytest.mark.parametrize("first", ["python", "the bridge"])
def test_when_both_die_run_applies_the_policy(lab, attach, first):
    running, python, bridge = in_its_third_job(lab, attach)

    kill([python, *bridge] if first == "python" else [*reversed(bridge), python])

    assert running.status == 137, str(running)
    assert done(lab) == [("cancel", "bridge"), ("resend", "bridge")]
    assert fates(lab) == (9, FIRST_TWO | {"job-3": "done_after_exit"})


@pytest.mark.parametrize("attach", [True, False])
def test_when_only_the_bridge_dies_the_program_is_said_to_need_a_restart(lab, attach):
    running, _, bridge = in_its_third_job(lab, attach)

    kill(bridge)
    running.until(lambda: "has lost its bridge" in running.err)
    assert "Restart it" in says(lab, "status", statuses=(1,)).out
    let_go_on(lab)

    assert running.status == 0 and "program is gone" not in running.err, str(running)
    assert done(lab) == [("cancel", "bridge")] and len(prompts(lab)) == 3
    assert fates(lab) == (None, FIRST_TWO | {"job-3": "not_done"})
    assert "SDK's process died" in report_text(lab) and "still undone: 1" in report_text(lab)


@pytest.mark.full
@pytest.mark.parametrize("status", [0, 1])
def test_a_queue_that_shrugs_off_its_lost_bridge_and_exits_at_once_is_not_resent_for(lab, status):
    running, _, bridge = in_its_third_job(lab, attach=True, status=status)
    let_go_on(lab)

    kill(bridge)

    assert running.status == status and "SDK's process" in running.err, str(running)
    assert fates(lab) == (None, FIRST_TWO | {"job-3": "not_done"}) and len(prompts(lab)) == 3


@pytest.mark.full
def test_a_job_that_was_stopped_along_with_run_is_not_said_to_be_running(lab):
    running, _, bridge = in_its_third_job(lab, attach=True)

    running.popen.terminate()

    assert running.status == -15 and not any(map(is_running, bridge))
    assert fates(lab) == (15, FIRST_TWO | {"job-3": "not_done"})


BEGINS_A_JOB = """
run = Agent.create(dataclasses.replace(options, name="job-1")).send("play: paused")
tell(has_begun=True)
run.wait()
"""


@pytest.mark.full
def test_a_job_that_began_just_before_run_was_stopped_is_listed(lab):
    running = supervised(lab, *command(lab, PY, python=BEGINS_A_JOB))
    running.until(lambda: told(running, "has_begun"))

    running.popen.terminate()

    assert running.status == -15 and fates(lab) == (15, {"job-1": "not_done"})


@pytest.mark.full
def test_run_does_not_wait_for_ever_for_an_abandoned_run_that_it_may_not_act_on(lab):
    typed = lab.command("stuck-edit")
    running = lab.watchdogd("run", "--idle", "4s", "--", *typed)
    running.until(lambda: told(running, "type").count("tool_call") == 4)

    kill([program_of(running, typed)])

    assert running.status == 137 and "Stuck." in running.err
    assert list(fates(lab)[1].values()) in (["not_done"], ["still_running"])


@pytest.mark.full
def test_a_daemon_names_a_bridge_that_dies_between_jobs(lab):
    watching = keyless_daemon(lab, idle="10m")
    program = lab.hung("paused", stay=True)
    says(lab, "status")
    lab.backend.woken.set()
    program.hears("waited")

    kill(program.family()[1:])

    assert hears(watching, "found", "lost_bridge")["finding"]["level"] == "problem"
    program.crash()
    assert hears(watching, "resolved", "lost_bridge")["resolution"] == "ended"


WAITS_AFTER_AN_ERROR = """
run = Agent.create(options).send("play: paused")
read_until(run, lambda message: message.type == "tool_call")
tell(run=run.id)
try:
    run.wait()
except NetworkError:
    tell(lost=True)
    wait_for("go")
"""


def test_a_job_whose_bridge_has_just_died_is_not_resent_however_short_the_budget(lab):
    watching = daemon(lab, *RESEND)
    program = start(lab, PY, python=WAITS_AFTER_AN_ERROR)
    program.hears("run")
    sweeps(lab)

    kill(program.family()[1:])

    assert hears_action(watching, "cancel", "done") and program.hears("lost")
    assert [action.owes_resend for action in ledger(lab)] == [False]


FAILS_AFTER_SOME_WORK = "paused error unauthenticated Authentication error"


@pytest.mark.parametrize(("play", "tries"), [(FAILS_AFTER_SOME_WORK, 1), ("stuck-edit", 2)])
def test_nor_is_a_job_that_was_waiting_for_its_resend_when_its_bridge_died(lab, play, tries):
    # The resend after a first hang does not wait, so that job hangs twice.
    lab.backend.default_play = play
    lab.backend.woken.set()
    watching = daemon(lab, *RESEND, "--idle", "2s", "--set", "resend.backoff=15s")
    program = start(lab, PY, python=WAITS_AFTER_AN_ERROR.replace("paused", play))
    hears_action(watching, "resend", "backoff")
    is_held(lab)

    kill(program.family()[1:])
    assert hears(watching, "found", "lost_bridge") and program.hears("lost")
    program.crash()
    stop(watching)
    scan(lab, *RESEND, *QUICK, "--set", "resend.backoff=0")

    assert len(prompts(lab)) == tries and "still undone: 1" in report_text(lab)


@pytest.mark.skipif(not system.HAS_START_TICKS, reason="only on Linux is the program recorded")
def test_each_daemon_that_starts_while_the_program_lives_knows_that_it_lost_its_bridge(lab):
    program = start(lab, PY, python=WAITS_AFTER_AN_ERROR)
    program.hears("run")
    kill(program.family()[1:])
    first = daemon(lab)
    sweeps(lab)
    stop(first)

    assert hears_action(daemon(lab, *RESEND), "cancel", "done")
    assert [action.owes_resend for action in ledger(lab)] == [False]


@pytest.mark.skipif(not system.HAS_START_TICKS, reason="only on Linux is the program recorded")
def test_so_does_one_that_first_saw_the_bridge_as_it_was_dying(lab):
    program = start(lab, PY, python=WAITS_AFTER_AN_ERROR)
    program.hears("run")
    launcher, bridge = program.family()[1:]
    kill([launcher])
    watching = daemon(lab, *RESEND)
    sweeps(lab)

    kill([bridge])

    assert hears_action(watching, "cancel", "done")
    assert [action.owes_resend for action in ledger(lab)] == [False]


@pytest.mark.skipif(not system.HAS_START_TICKS, reason="only on Linux is the program recorded")
def test_a_scan_that_never_saw_the_bridge_knows_that_its_program_has_lost_it(lab):
    program = start(lab, PY, python=WAITS_AFTER_AN_ERROR)
    program.hears("run")
    kill(program.family()[1:])

    findings = scan(lab, *RESEND, *QUICK).json["findings"]

    assert sorted(finding["kind"] for finding in findings) == ["lost_bridge", "stuck_run"]
    assert done(lab) == [("cancel", "bridge")]


@pytest.fixture
def stubborn(lab, play):
    """The options of a program with an MCP server that outlasts the end of its input."""

    @play
    def starts_its_servers(turn, _):
        turn.environment()
        plays.stuck_edit(turn, "")

    script = f"{sys.executable} {sdks.HERE / 'mcp_server.py'} {lab.root}; exec sleep 600"
    mark = {name: value for name, value in lab.env.items() if name == "_WATCHDOGD_LAB"}
    return {"mcp": {"stubborn": {"command": "sh", "args": ["-c", script], "env": mark}}}


def server_in(family):
    return next(each for each in family if each.cmdline()[-1].endswith("exec sleep 600"))


@pytest.mark.needs(NEW_TS)
def test_run_names_and_ends_an_mcp_server_that_outlives_its_program(lab, stubborn):
    typed = lab.command("starts-its-servers", NEW_TS, **stubborn)
    running = supervised(lab, *typed)
    running.until(lambda: told(running, "type").count("tool_call") == 4)
    server = server_in(running.family())

    kill([program_of(running, typed)])

    assert running.status == 137 and not is_running(server), str(running)
    assert f"as process {server.pid}, with" in running.err


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("policy", ["terminate", "report"])
def test_a_daemon_names_such_a_server_and_ends_it_only_under_terminate(lab, stubborn, sdk, policy):
    watching = keyless_daemon(lab, "--set", f"policy.blocked_owner={policy}", idle="10m")
    program = lab.program("starts-its-servers", sdk, **stubborn).reaches("tool_call", 4)
    server = server_in(program.family())
    servers = [server, *server.children()]

    kill([each for each in program.family() if each not in servers])

    assert " MB" in hears(watching, "found", "leftover")["finding"]["reason"]
    if policy == "terminate":
        hears(watching, "resolved", "leftover")
    assert is_running(server) is (policy == "report")
    assert any(action.name == "terminate" for action in ledger(lab)) is (policy == "terminate")


@pytest.mark.parametrize("policy", ["terminate", "report"])
def test_a_daemon_names_an_abandoned_bridge_and_ends_it_only_under_terminate(lab, policy):
    flags = ("--set", f"policy.blocked_owner={policy}", "--set", "budgets.linger=1s")
    watching = keyless_daemon(lab, *flags, idle="10m")
    program = lab.hung("paused")
    python, *bridge = program.family()
    kill([python])
    lab.backend.woken.set()

    assert " MB" in hears(watching, "found", "lingering_owner")["finding"]["reason"]
    if policy == "terminate":
        hears(watching, "resolved", "lingering_owner")
    assert is_running(bridge[-1]) is (policy == "report")
    assert lab.row(program.run_id)["status"] == "FINISHED"


def test_a_daemon_also_ends_an_abandoned_bridge_whose_only_run_failed(lab):
    flags = ("--set", "policy.blocked_owner=terminate", "--set", "budgets.linger=1s")
    watching = keyless_daemon(lab, *flags, idle="10m")
    python, *bridge = lab.hung("paused detailed-error invoice").family()
    kill([python])
    lab.backend.woken.set()

    reason = hears(watching, "resolved", "leftover")["finding"]["reason"]
    assert " MB, although its program is gone or done with it." in reason
    assert not is_running(bridge[-1]) and not events(watching, "resolved", "failed_run")


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_store_that_goes_under_a_live_run_is_a_problem(lab, sdk, fate):
    watching = keyless_daemon(lab, idle="10m")
    lab.hung(sdk=sdk)
    folder = lab.stores()[0].parent

    shutil.copytree(folder, copy := lab.root / "copy")
    shutil.rmtree(folder)
    if fate == "replaced":
        copy.rename(folder)

    assert "deleted or replaced" in hears(watching, "found", "out_of_reach")["finding"]["reason"]
    assert "no problem" not in says(lab, "status", statuses=(0, 3)).out


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("loss", ["the folder", "the socket", "a file in its place"])
def test_a_socket_that_goes_under_a_live_run_comes_back(lab, sdk, loss):
    program = lab.hung(sdk=sdk)
    [socket] = (lab.state / "attached").glob("program-*.sock")
    if loss == "the folder":
        shutil.rmtree(socket.parent)
    else:
        (lab.root / "file").touch()
        socket.unlink() if loss == "the socket" else (lab.root / "file").rename(socket)

    until(lambda: socket.is_socket() and records(lab))
    keyless_daemon(lab)

    assert program.hears("waited") == "finished"
    assert done(lab) == [("cancel", "program"), ("resend", "program")]


@pytest.mark.full
def test_a_socket_that_does_not_come_back_is_a_problem(lab):
    lab.attach(sdks.HERE / "released/release2/attach.cjs")
    watching = keyless_daemon(lab, idle="10m")
    lab.hung()
    sweeps(lab)

    next((lab.state / "attached").glob("program-*.sock")).unlink()

    hears(watching, "found", "out_of_reach")
    assert events(watching, "found", "unprotected") == []
    assert "no problem" not in says(lab, "status").out
