"""What both cluster files must say, checked without launching anything."""

import json
from pathlib import Path

import pytest
import ray.autoscaler
import yaml
from click import ClickException
from jsonschema import ValidationError
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parents[2]
MACHINES = {
    "provider": {"head_ip": "192.0.2.1", "worker_ips": ["192.0.2.2"]},
    "auth": {"ssh_user": "me", "ssh_private_key": "key"},
}


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def own_machines(without=None):
    config = read("cluster-local.yaml")
    for section, values in MACHINES.items():
        config[section] |= {key: value for key, value in values.items() if key != without}
    return config


@pytest.mark.parametrize("config", [read("cluster.yaml"), own_machines()], ids=["aws", "local"])
def test_a_file_passes_rays_schema_and_inherits_none_of_its_unsafe_defaults(config):
    config = prepare_config(config)
    validate_config(config)
    schema = json.loads((Path(ray.autoscaler.__file__).parent / "ray-schema.json").read_text())
    assert config["provider"].keys() <= schema["properties"]["provider"]["properties"].keys()

    assert config["auth_mode"] == "token"
    assert "--include-dashboard=false" in config["head_start_ray_commands"][-1]
    assert not any(text in json.dumps(config) for text in ("0.0.0.0", "ray-wheels"))
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


@pytest.mark.parametrize("key", [key for values in MACHINES.values() for key in values])
def test_an_unset_value_stops_ray_up_and_is_named(key, capfd):
    with pytest.raises((ValidationError, ClickException)) as caught:
        validate_config(prepare_config(own_machines(without=key)))
    assert key in f"{caught.value} {capfd.readouterr()}"


def test_both_files_install_and_start_alike():
    aws, local = read("cluster.yaml"), read("cluster-local.yaml")
    # Only the local file can be launched for real here, so it vouches for these.
    for key in ("file_mounts", "cluster_synced_files", "worker_start_ray_commands"):
        assert aws[key] == local[key]
    assert local["head_start_ray_commands"][-1].endswith(aws["head_start_ray_commands"][-1])
