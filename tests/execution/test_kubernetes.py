"""kubernetes/, as far as it can be checked without a cluster. benchmarks/job.py runs its entrypoint."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
JOB = YAML(typ="safe").load(ROOT / "kubernetes/rayjob.yaml")
CLUSTER = JOB["spec"]["rayClusterSpec"]
DOCKERFILE = (ROOT / "kubernetes/Dockerfile").read_text()


def closed(schema):
    """Kubernetes drops a field that it does not know, so here one is an error."""
    if not isinstance(schema, dict):
        return schema
    inner = {name: closed(part) for name, part in schema.items()}
    is_listed = schema.get("type") == "object" and "properties" in schema
    return {"additionalProperties": False} | inner if is_listed else inner


def test_kuberay_knows_every_field(shared_data):
    schema = closed(json.loads((shared_data / "rayjob-schema.json").read_text()))
    jsonschema.validate(JOB, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(JOB | {"spec": JOB["spec"] | {"backofLimit": 1}}, schema)


def test_results_and_datasets_lie_on_claimed_volumes_and_workers_scale_from_zero():
    pod = CLUSTER["headGroupSpec"]["template"]["spec"]
    claims = {claim["metadata"]["name"] for claim in YAML().load_all(ROOT / "kubernetes/volumes.yaml")}
    lasting = {one["name"] for one in pod["volumes"] if one["persistentVolumeClaim"]["claimName"] in claims}
    (head,) = pod["containers"]
    mounts = [mount["mountPath"] for mount in head["volumeMounts"] if mount["name"] in lasting]
    words = shlex.split(JOB["spec"]["entrypoint"])
    (data_folder,) = (one["value"] for one in head["env"] if one["name"] == "MCM_DATA_DIR")
    for folder in (words[words.index("--out") + 1], data_folder):
        assert any(Path(folder).is_relative_to(mount) for mount in mounts)
    for group in CLUSTER["workerGroupSpecs"]:
        assert group["replicas"] == group["minReplicas"] == 0 < group["maxReplicas"]


def test_the_image_has_the_pinned_ray_and_copies_what_exists():
    assert f"rayproject/ray:{CLUSTER['rayVersion']}-" in DOCKERFILE
    assert f"ray=={CLUSTER['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    study = re.search(r"ARG STUDY=(\S+)", DOCKERFILE)[1]
    for sources in re.findall(r"COPY \S+ (.+) \S+", DOCKERFILE.replace("${STUDY}", study)):
        assert all((ROOT / source).exists() for source in sources.split())
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r"source\[(.+)\]", DOCKERFILE)[1].split(",")) <= set(extras)
