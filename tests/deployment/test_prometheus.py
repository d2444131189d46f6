"""Debian's Prometheus, with the shipped config and rules, scraping the image."""

import json
import re
import subprocess
from urllib.parse import quote

import pytest
import yaml
from rig import ROOT, fetch, free_port, run, until

SHIPPED = ROOT / "container"


def alert_names():
    (group,) = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    return {rule["alert"] for rule in group["rules"]}


@pytest.fixture
def prometheus(tmp_path):
    """Starts one that scrapes a port, and returns a function that queries it."""
    servers, port, log = [], free_port(), tmp_path / "prometheus.log"

    def query(expression):
        def answer():
            reply = fetch(port, f"/api/v1/query?query={quote(expression)}")
            return reply and json.loads(reply)["data"]["result"]

        return [each["metric"] for each in until(answer, lambda: expression + log.read_text())]

    def start(target):
        config = (SHIPPED / "prometheus.yml").read_text().replace("30s", "1s")
        config = config.replace("9477", str(target)).replace("alerts.yml", f"{SHIPPED}/alerts.yml")
        (tmp_path / "prometheus.yml").write_text(config)
        command = ["prometheus", f"--web.listen-address=127.0.0.1:{port}"]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        with log.open("w") as file:
            servers.append(subprocess.Popen(command, cwd=tmp_path, stderr=file))
        return query

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_promtool_passes_the_config_the_rules_and_a_test_of_each():
    checked = run("promtool", "check", "config", SHIPPED / "prometheus.yml").stdout
    assert f"{len(alert_names())} rules found" in checked

    tests = SHIPPED / "alerts.test.yml"
    assert "SUCCESS" in run("promtool", "test", "rules", tests).stdout
    assert set(re.findall(r"alertname: (\w+)", tests.read_text())) == alert_names()


def test_prometheus_sees_a_stuck_run_and_then_a_daemon_that_is_down(pod, prometheus):
    sidecar = pod.sidecar("--action", "report", "--idle", "2s")
    query = prometheus(sidecar.port)
    query("up == 1")
    query('sum(watchdogd_findings{level="problem"}) == 0')

    pod.program("stuck-edit").hangs()

    query("watchdogd_active_runs == 1 and watchdogd_longest_silence_seconds > 2")
    (alert,) = query("ALERTS")
    assert (alert["alertname"], alert["kind"]) == ("WatchdogdProblemStands", "stuck_run")
    scraped = query('{job="watchdogd"}')
    assert "run-" not in json.dumps(scraped)
    used = set(re.findall(r"watchdogd_\w+", (SHIPPED / "alerts.yml").read_text()))
    assert used <= {series["__name__"] for series in scraped}

    sidecar.container.stop()
    query('ALERTS{alertname="WatchdogdDown"}')


def test_the_metrics_pass_promtool_and_are_all_in_the_manual(pod):
    metrics = fetch(pod.sidecar().port, "/metrics")

    linted = run("promtool", "check", "metrics", stdin=metrics)
    assert linted.stdout + linted.stderr == ""
    served = set(re.findall(r"^# TYPE (watchdogd_\w+)(?<!_created) ", metrics, re.M))
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    assert served == set(re.findall(r"^\| `(watchdogd_\w+)`", manual, re.M))
