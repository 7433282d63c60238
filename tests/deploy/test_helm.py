import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.servers import find_program

VALIDATE = Path(sys.executable).with_name("kubernetes-validate")
CHART = "deploy/helm/logitd"
LEAST = {"image": {"repository": "example.org/logitd"}, "storageUrl": "s3://models", "existingSecret": "mine"}
QUEUE_METRIC = {
    "type": "External",
    "external": {"metric": {"name": "queued"}, "target": {"type": "AverageValue", "averageValue": "2"}},
}
MOST = {
    **LEAST,
    "existingSecret": "",
    "secrets": {"LOGITD_DATABASE_URL": "postgresql://db/logitd", "LOGITD_API_KEYS": 'a"b: c,d'},
    "env": {"LOGITD_MAX_UPLOAD_BYTES": 20_000_000_000, "AWS_ALLOW_HTTP": True},
    "api": {"autoscaling": {"enabled": True}, "podAnnotations": {"prometheus.io/port": 8000}},
    "worker": {"gpus": 1, "autoscaling": {"enabled": True, "metrics": [QUEUE_METRIC]}},
}


@pytest.fixture
def helm(run_tool, tmp_path):
    def run(values, *command):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
        return run_tool(find_program("helm"), *command, CHART, "--values", tmp_path / "values.yaml")

    return run


@pytest.fixture
def render(helm):
    def run(values):
        done = helm(values, "template", "logitd")
        assert done.returncode == 0, done.stderr
        return {
            (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(done.stdout) if item
        }

    return run


def pod(objects, component):
    return objects["Deployment", f"logitd-{component}"]["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_lints_and_fits_the_kubernetes_schemas(values, helm, render, run_tool, tmp_path):
    linted = helm(values, "lint", "--strict")
    assert linted.returncode == 0, linted.stdout
    objects = render(values)
    (tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(objects.values()))
    checked = run_tool(VALIDATE, "--strict", tmp_path / "objects.yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert checked.stdout.count("INFO") == len(objects), checked.stdout


def test_pods_are_unprivileged_and_probed(render):
    objects = render(LEAST)
    for component in ("api", "worker"):
        spec = pod(objects, component)
        assert spec["securityContext"]["runAsNonRoot"] is True
        assert spec["enableServiceLinks"] is False
        assert spec["containers"][0]["envFrom"] == [{"secretRef": {"name": "mine"}}]
    api = pod(objects, "api")["containers"][0]
    assert api["readinessProbe"]["httpGet"]["path"] == "/health/ready"
    assert api["livenessProbe"]["httpGet"]["path"] == "/health/live"
    assert (
        "/data/worker-alive"
        in pod(objects, "worker")["containers"][0]["livenessProbe"]["exec"]["command"][-1]
    )
    assert ("Secret", "logitd") not in objects


def test_only_workers_get_cards_and_the_cuda_image(render, pytestconfig):
    version = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]["version"]
    objects = render(MOST)
    api, worker = (pod(objects, component)["containers"][0] for component in ("api", "worker"))
    assert (api["image"], worker["image"]) == (
        f"example.org/logitd:{version}",
        f"example.org/logitd:{version}-cuda",
    )
    assert worker["resources"]["limits"] == {"memory": "8Gi", "nvidia.com/gpu": 1}
    assert "nvidia.com/gpu" not in api["resources"]["limits"]


def test_an_autoscaler_owns_the_replica_count(render):
    objects = render(MOST)
    assert "replicas" not in objects["Deployment", "logitd-api"]["spec"]
    assert QUEUE_METRIC in objects["HorizontalPodAutoscaler", "logitd-worker"]["spec"]["metrics"]


def test_values_arrive_as_they_were_written(render):
    objects = render(MOST)
    assert objects["Secret", "logitd"]["stringData"] == MOST["secrets"]
    env = {item["name"]: item.get("value") for item in pod(objects, "api")["containers"][0]["env"]}
    assert (env["LOGITD_MAX_UPLOAD_BYTES"], env["AWS_ALLOW_HTTP"]) == ("20000000000", "true")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"storageUrl": ""}, "storageUrl"),
        ({"image": {"repository": ""}}, "image.repository"),
        ({"existingSecret": "", "secrets": {"LOGITD_DATABASE_URL": "postgresql://db"}}, "LOGITD_API_KEYS"),
    ],
)
def test_a_missing_value_is_named(helm, change, named):
    done = helm(LEAST | change, "template", "logitd")
    assert done.returncode != 0
    assert named in done.stderr
