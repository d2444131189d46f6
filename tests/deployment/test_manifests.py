"""The Kubernetes and Compose files, against those projects' own schemas."""

import pytest
import yaml
from pod import LOCKED_DOWN
from rig import IMAGE, ROOT, fetch, run, until

KUBERNETES = ("kubernetes-validate", "--strict", "--kubernetes-version")
COMPOSE = ("check-jsonschema", "--builtin-schema", "vendor.compose-spec")


@pytest.mark.parametrize(
    ("validator", "name", "right", "wrong"),
    [
        ((*KUBERNETES, "1.29"), "kubernetes.yaml", "shareProcessNamespace", "sharePidNamespace"),
        ((*KUBERNETES, "1.37"), "kubernetes.yaml", "livenessProbe", "lifeProbe"),
        (COMPOSE, "compose.yaml", "stop_grace_period", "stop_grace"),
    ],
)
def test_a_manifest_passes_a_check_that_a_misspelt_one_fails(
    tmp_path, validator, name, right, wrong
):
    shipped, broken = ROOT / "container" / name, tmp_path / name
    broken.write_text(shipped.read_text().replace(right, wrong))

    assert run(*validator, shipped).returncode == 0
    refusal = run(*validator, broken, check=False)
    assert refusal.returncode == 1
    assert wrong in refusal.stdout + refusal.stderr


def test_the_image_takes_the_settings_of_the_compose_service(containers):
    service = yaml.safe_load((ROOT / "container/compose.yaml").read_text())["services"]["watchdogd"]
    container = containers(
        *(*LOCKED_DOWN, f"--user={service['user']}"),
        *(f"--env={name}={value}" for name, value in service["environment"].items()),
        *(f"--tmpfs={folder}" for folder in service["tmpfs"]),
        # Anonymous volumes, which take their owner from the image as named ones do.
        *(f"--volume={volume.split(':')[1]}" for volume in service["volumes"]),
        IMAGE,
    )

    until(lambda: fetch(service["ports"][0].split(":")[-1], "/healthz"), container.log)
    assert "resends stuck and failed runs; cancels crashed runs" in container.log()
    assert container.exec("watchdogd", "health").returncode == 0
