"""cluster.yaml and its stack, through Ray's own AWS provider, against moto."""

import os
import re
from types import SimpleNamespace
from unittest import mock

import boto3
import cfnlint.api
import cfnlint.decode.cfn_yaml
import moto
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.commands import _bootstrap_config

from tests.cluster.test_configs import ROOT, read
from tests.store.s3 import AWS_ENVIRONMENT

TEMPLATE = (ROOT / "cluster" / "aws-stack.yaml").read_text()
CONFIG = read("cluster.yaml")
MY_ADDRESS = "203.0.113.7/32"


def create_stack(**parameters):
    return boto3.resource("cloudformation").create_stack(
        StackName="raysweep",
        TemplateBody=TEMPLATE,
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
        Capabilities=["CAPABILITY_IAM"],
    )


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("home"))  # Ray keeps its key there
    region = CONFIG["provider"]["region"]
    with mock.patch.dict(os.environ, AWS_ENVIRONMENT, AWS_DEFAULT_REGION=region, HOME=home), moto.mock_aws():
        yield


@pytest.fixture(scope="module")
def unprepared(account):
    """What `ray up` does before there is a stack."""
    with pytest.raises(ClientError) as caught:
        _bootstrap_config(CONFIG, no_config_cache=True)
    ec2 = boto3.client("ec2")
    groups = [group["GroupName"] for group in ec2.describe_security_groups()["SecurityGroups"]]
    made = ec2.describe_key_pairs()["KeyPairs"] + boto3.client("iam").list_roles()["Roles"]
    return str(caught.value), made + [name for name in groups if name != "default"]


@pytest.fixture(scope="module")
def cluster(unprepared):
    """A head from `ray up`, then a worker's life at the hands of the head, then the head's own teardown."""
    bucket = create_stack(SshFrom=MY_ADDRESS).outputs[0]["OutputValue"].removeprefix("s3://")
    config = _bootstrap_config(CONFIG, no_config_cache=True)
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
    types = config["available_node_types"]
    spy = mock.patch.object(
        BaseClient, "_make_api_call", autospec=True, side_effect=BaseClient._make_api_call
    )
    with spy as by_user:
        provider.create_node(types["head"]["node_config"], {"kind": "head"}, 1)
    with spy as by_head:
        provider.create_node(types["gpu"]["node_config"], {"kind": "worker"}, 1)
        (worker,) = provider.non_terminated_nodes({"kind": "worker"})
        provider.set_node_tags(worker, {"status": "up"})
        provider.terminate_nodes([worker])
        _bootstrap_config({key: value for key, value in config.items() if key != "head_node"}, True)
    requests = [call.args[1:] for call in by_user.call_args_list + by_head.call_args_list]
    return SimpleNamespace(
        bucket=bucket,
        types=types,
        launches=[request for operation, request in requests if operation == "RunInstances"],
        by_head={f"ec2:{call.args[1]}" for call in by_head.call_args_list},
        worker=boto3.resource("ec2").Instance(worker),
    )


def role_of(launch):
    (role,) = boto3.resource("iam").InstanceProfile(launch["IamInstanceProfile"]["Name"]).roles
    return role


def grants(role):
    """Each action that a role is allowed, with its statement."""
    assert not list(role.policies.all())
    return [
        (action, statement)
        for policy in role.attached_policies.all()
        for statement in policy.default_version.document["Statement"]
        for action in ([statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"])
    ]


def test_the_template_passes_cloudformations_schemas():
    assert cfnlint.api.lint(TEMPLATE) == []


def test_the_ssh_address_has_no_default_and_cannot_be_the_world():
    (parameter,) = cfnlint.decode.cfn_yaml.loads(TEMPLATE)["Parameters"].values()
    assert "Default" not in parameter
    addresses = [MY_ADDRESS, "198.51.100.0/24", "", "0.0.0.0/0", "0.0.0.0/1", "::/0", "203.0.113.7"]
    assert [text for text in addresses if re.fullmatch(parameter["AllowedPattern"], text)] == addresses[:2]


def test_without_the_stack_nothing_is_created(unprepared):
    message, made = unprepared
    assert "launch template" in message.lower()
    assert made == []


def test_launches_have_botocores_shape(cluster):
    shape = boto3.client("ec2").meta.service_model.operation_model("RunInstances").input_shape
    assert len(cluster.launches) == 2
    for launch in cluster.launches:
        validate_parameters(launch, shape)
        assert launch["InstanceType"] in shape.members["InstanceType"].enum
        assert launch["MetadataOptions"] == {"HttpTokens": "required"}


def test_only_the_users_ssh_and_other_nodes_get_in(cluster):
    (group_id,) = {group for launch in cluster.launches for group in launch["SecurityGroupIds"]}
    assert [group["GroupId"] for group in cluster.worker.security_groups] == [group_id]
    ingress = {
        (
            rule["IpProtocol"],
            rule.get("FromPort"),
            rule.get("ToPort"),
            source.get("CidrIp", source.get("GroupId")),
        )
        for rule in boto3.resource("ec2").SecurityGroup(group_id).ip_permissions
        for kind in ("IpRanges", "Ipv6Ranges", "PrefixListIds", "UserIdGroupPairs")
        for source in rule[kind]
    }
    assert ingress == {("tcp", 22, 22, MY_ADDRESS), ("-1", None, None, group_id)}


def test_the_head_is_on_demand_and_idle_and_workers_are_spot_gpus_from_zero(cluster):
    head, worker = cluster.launches
    assert "InstanceMarketOptions" not in head
    assert cluster.types["head"]["resources"] == {"CPU": 0}
    assert worker["InstanceMarketOptions"]["MarketType"] == cluster.worker.instance_lifecycle == "spot"
    gpu = cluster.types["gpu"]
    assert (gpu["resources"]["GPU"], gpu["min_workers"], gpu["max_workers"]) == (1, 0, 2)
    assert cluster.worker.state["Name"] == "terminated"


def test_a_worker_may_use_the_bucket_and_nothing_else(cluster):
    allowed = {action: statement["Resource"] for action, statement in grants(role_of(cluster.launches[1]))}
    bucket = f"arn:aws:s3:::{cluster.bucket}"
    assert set(allowed.values()) == {bucket, f"{bucket}/*"}
    assert allowed.keys() >= {"s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject"}


def test_the_head_may_do_what_ray_does_there_and_end_only_its_own_nodes(cluster):
    head, worker = map(role_of, cluster.launches)
    allowed = dict(grants(head))
    assert {action for action in allowed if action.startswith("ec2:")} == cluster.by_head
    assert [grant for grant in grants(head) if grant[0].startswith("s3:")] == grants(worker)
    assert allowed["iam:PassRole"]["Resource"] == worker.arn
    tags = {f"ec2:ResourceTag/{tag['Key']}": tag["Value"] for tag in cluster.worker.tags}
    assert allowed["ec2:TerminateInstances"]["Condition"]["StringEquals"].items() <= tags.items()
