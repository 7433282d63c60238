import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from logitd.platform.settings import GIB, MIB, Settings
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


def sizes(objects, component="api"):
    """The volume's request and limit, and the LOGITD_MAX_*_BYTES that the pod is given."""
    spec = pod(objects, component)
    container, names = spec["containers"][0], [item["name"] for item in spec["containers"][0]["env"]]
    assert len(set(names)) == len(names)
    found = {
        "request": container["resources"]["requests"]["ephemeral-storage"],
        "volume": int(spec["volumes"][0]["emptyDir"]["sizeLimit"]),
    }
    for item in container["env"]:
        if item["name"].startswith("LOGITD_MAX_"):
            setting = item["name"].removeprefix("LOGITD_").lower()
            assert setting in Settings.model_fields
            found[setting.removeprefix("max_").removesuffix("_bytes")] = int(item["value"])
    return found


def disk_needed(found):
    return 512 * MIB + found["cached_file"] + found["upload"] + 3 * found["unpacked"]


@pytest.mark.parametrize(("component", "memory"), [("api", 4 * GIB), ("worker", 8 * GIB)])
def test_the_default_limits_fit_the_volume_and_the_memory(render, component, memory):
    found = sizes(render(LEAST), component)
    assert disk_needed(found) == found["volume"] == int(found["request"]) == 8 * GIB
    assert found["json"] <= found["upload"] == found["unpacked"] <= memory / 3


@pytest.mark.parametrize(
    ("written", "memory"),
    [("1.5Gi", 1.5 * GIB), ("900Mi", 900 * MIB), ("3G", 3e9), ("3e9", 3e9), (3 * GIB, 3 * GIB)],
)
def test_on_a_large_volume_the_memory_sets_the_limits(render, written, memory):
    found = sizes(
        render(LEAST | {"api": {"volumeSize": "1Ti", "resources": {"limits": {"memory": written}}}})
    )
    assert (found["upload"], found["unpacked"], found["json"]) == (memory // 3, memory // 3, memory // 16)
    assert disk_needed(found) <= found["volume"] == 1024 * GIB


def test_the_services_own_memory_limit_comes_first(render):
    assert sizes(render(LEAST | {"env": {"LOGITD_MEMORY_LIMIT": 900_000_000}}))["upload"] == 300_000_000


def test_limits_set_by_hand_stay_and_the_volume_makes_way(render):
    env = {"LOGITD_MAX_UPLOAD_BYTES": 16 * GIB, "LOGITD_MAX_CACHED_FILE_BYTES": str(32 * GIB)}
    found = sizes(render(LEAST | {"env": env}))
    assert (found["upload"], found["unpacked"], found["cached_file"]) == (16 * GIB, 16 * GIB, 32 * GIB)
    assert (found["volume"], int(found["request"])) == (disk_needed(found), 8 * GIB)
    secrets = MOST["secrets"] | {"LOGITD_MAX_JSON_BYTES": 1000}
    assert "json" not in sizes(render(MOST | {"secrets": secrets}))


@pytest.mark.parametrize(
    ("resources", "requested", "volume"),
    [
        (None, str(8 * GIB), 8 * GIB),
        ({"limits": None}, str(8 * GIB), 8 * GIB),
        ({"requests": None}, str(8 * GIB), 8 * GIB),
        ({"requests": {"ephemeral-storage": "1Gi"}}, "1Gi", 8 * GIB),
        ({"limits": {"ephemeral-storage": "2Gi"}}, str(2 * GIB), 2 * GIB),
    ],
)
def test_resources_of_ones_own_are_respected(render, resources, requested, volume):
    found = sizes(render(LEAST | {"env": None, "api": {"resources": resources}}))
    assert (found["request"], found["volume"], disk_needed(found)) == (requested, volume, volume)


def test_with_no_volume_size_the_chart_sets_no_limit(render):
    """As `helm upgrade --reuse-values` has it, from a release that had no such value."""
    spec = pod(render(LEAST | {"api": {"volumeSize": None}}), "api")
    assert spec["volumes"][0] == {"name": "data", "emptyDir": {}}
    assert "LOGITD_MAX" not in str(spec) and "ephemeral" not in str(spec)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"storageUrl": ""}, "storageUrl"),
        ({"api": {"volumeSize": "8GB"}}, "8GB is not a size"),
        ({"image": {"repository": ""}}, "image.repository"),
        ({"existingSecret": "", "secrets": {"LOGITD_DATABASE_URL": "postgresql://db"}}, "LOGITD_API_KEYS"),
    ],
)
def test_a_missing_value_is_named(helm, change, named):
    done = helm(LEAST | change, "template", "logitd")
    assert done.returncode != 0
    assert named in done.stderr
