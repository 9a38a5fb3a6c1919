"""The cluster files, checked offline."""

import subprocess
import sys
from pathlib import Path

import botocore.loaders
import botocore.model
import botocore.validate
import pytest
import yaml

from tests.helpers import some
from tests.tables import clean_environment

CHECKOUT = Path(__file__).parents[2]
AWS = yaml.safe_load((CHECKOUT / "cluster.yaml").read_text())

VALIDATE = """
import sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
config = prepare_config(yaml.safe_load(open(sys.argv[1])))
validate_config(config)
print(config)
"""


@pytest.mark.parametrize("path", ["cluster.yaml", "configs/clusters/ssh.yaml"])
def test_ray_accepts_the_file_and_adds_none_of_its_unsafe_defaults(path):
    done = subprocess.run(
        [sys.executable, "-c", VALIDATE, path], cwd=CHECKOUT, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "'auth_mode': 'token'" in done.stdout
    assert "transformers]" in done.stdout
    assert "--include-dashboard=false" in done.stdout
    assert not [default for default in ("0.0.0.0", "ray-wheels", "ray.head.default") if default in done.stdout]
    mounts = yaml.safe_load((CHECKOUT / path).read_text())["file_mounts"]
    assert all((CHECKOUT / source).exists() for source in some(mounts.values()))


@pytest.fixture(scope="module")
def ec2():
    return botocore.model.ServiceModel(botocore.loaders.Loader().load_service_model("ec2", "service-2"))


@pytest.mark.parametrize("name", AWS["available_node_types"])
def test_each_node_type_is_a_valid_and_private_request(name, ec2):
    def faults(request):
        shape = ec2.operation_model("RunInstances").input_shape
        return botocore.validate.ParamValidator().validate(request, shape).generate_report()

    request = AWS["available_node_types"][name]["node_config"] | {"MinCount": 1, "MaxCount": 1}
    request["SubnetId"], _ = request.pop("SubnetIds")  # Ray tries each in turn
    assert faults(request) == ""
    assert "Unknown parameter" in faults(request | {"MetadataOptions": {"HttpToken": "required"}})
    assert request["InstanceType"] in ec2.shape_for("InstanceType").enum
    assert {"SecurityGroupIds", "IamInstanceProfile", "KeyName"} <= request.keys()
    assert all(disk["Ebs"]["Encrypted"] for disk in some(request["BlockDeviceMappings"]))
    assert ("InstanceMarketOptions" in request) == (name != AWS["head_node_type"] and "on_demand" not in name)


def test_one_shortage_does_not_stall_the_gpus():
    kinds = [kind for kind in AWS["available_node_types"].values() if kind["resources"].get("GPU")]
    kinds = [kind["node_config"] for kind in sorted(kinds, key=lambda kind: -kind["priority"])]
    assert len({kind["InstanceType"] for kind in kinds}) > 1
    assert ["InstanceMarketOptions" in kind for kind in kinds] == [True, True, False]
