from pathlib import Path

import botocore.session
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config

from sweeps.studies.plain_yaml import parse_yaml

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "cluster.yaml").read_text()
CONFIG = parse_yaml(TEXT)


def test_ray_and_ec2_accept_it():
    validate_config(prepare_config(parse_yaml(TEXT)))
    # Ray lets misspellings through under these two.
    assert set(CONFIG["provider"]) == {"type", "region", "cache_stopped_nodes"}
    request = (
        botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    )
    for node in CONFIG["available_node_types"].values():
        validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, request)


def test_it_is_closed_capped_and_pinned():
    workers = dict(CONFIG["available_node_types"])
    head = workers.pop(CONFIG["head_node_type"])
    assert head["resources"] == {"CPU": 0}
    assert sum(worker["max_workers"] for worker in workers.values()) <= CONFIG["max_workers"]
    for worker in workers.values():
        assert worker["min_workers"] == 0
        assert worker["node_config"]["InstanceMarketOptions"]["SpotOptions"]["MaxPrice"]
        assert "IamInstanceProfile" not in worker["node_config"]
    assert all(node["node_config"]["SecurityGroupIds"] for node in [head, *workers.values()])
    assert "0.0.0.0" not in str(prepare_config(parse_yaml(TEXT)))
    ray_version = CONFIG["docker"]["image"].split(":")[1].split("-")[0]
    assert f"ray=={ray_version}" in (ROOT / "constraints.txt").read_text().split()


def test_cpu_packs_launch_no_gpu_node_and_a_rebuilt_wheel_replaces_the_old():
    for node in CONFIG["available_node_types"].values():
        assert not (node["resources"].get("GPU") and node["resources"]["CPU"])
    assert "--force-reinstall" in CONFIG["setup_commands"][-1]
