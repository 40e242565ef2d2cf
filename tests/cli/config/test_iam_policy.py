"""`iam-policy`: what it prints, and the daemon's whole life under it."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

from nodemanager.cloud.ec2.cloud import Ec2Cloud
from nodemanager.cloud.ec2.session import AwsSession
from nodemanager.config.load import read_config
from nodemanager.daemon.wiring import Daemon
from nodemanager.embedded.nodes import SimulatedNodes
from nodemanager.model.cloud import CLUSTER_TAG, CloudError, Failure
from nodemanager.model.machines import Image
from tests.cli.running import invoke, invoke_for_json
from tests.cloud.ec2.orders import ADDED, ORDER
from tests.support.botocore_models import models_read_once  # noqa: F401 - a fixture
from tests.support.daemon_process import SIZES, DaemonProcess
from tests.support.iam import Ask, Gate, actions_of, allows, without
from tests.support.waiting import wait_for

BARE = "[Cloud]\ncluster = lab\nregion = {region}\nimage_id = ami-1\n{cloud}\n[Size m4.large]\n{size}\n"
MOVES = {"ec2:AttachVolume", "ec2:DetachVolume"}
IMPORTS = {*MOVES, "ec2:DescribeSnapshots"}
SPOT = "[Size spot]\ninstance_type = m4.large\npreemptible = true\n"
GROWING = "[Size m4.large]\nprice = 0.1\nmax_scratch = 1T\n"
ALWAYS = {
    f"ec2:{name}"
    for name in (
        *("DescribeImages", "DescribeInstanceTypes", "DescribeInstances", "DescribeVolumes", "GetConsoleOutput"),
        *("RunInstances", "CreateTags", "TerminateInstances", "DeleteVolume"),
        *("DescribeSecurityGroups", "DescribeSubnets", "GetEbsDefaultKmsKeyId"),
    )
} | {"pricing:GetProducts", "kms:DescribeKey"}


@pytest.fixture
def printed(tmp_path):
    def run(*options, region="us-east-1", cloud="", size="price = 0.1"):
        path = tmp_path / "bare.ini"
        path.write_text(BARE.format(region=region, cloud=cloud, size=size))
        return invoke("iam-policy", "-c", path, *options)

    return run


@pytest.fixture
def site(tmp_path, cloud):
    names = f"""subnet_ids = {", ".join(cloud.subnet_ids)}
security_groups = {cloud.add_security_group()}
key_name = {cloud.add_key_pair()}
iam_profile = {cloud.add_iam_profile().rpartition("/")[2]}"""
    site = DaemonProcess(tmp_path, cloud)
    site.config_path.write_text(site.config_text(sizes=SIZES + SPOT, cloud=names, daemon="idle_timeout = 0.1s"))
    return site


def policy_of(site, *options):
    return invoke_for_json("iam-policy", "-c", site.config_path, *options)


def cloud_as(gate, site):
    return Ec2Cloud(AwsSession(read_config(site.config_path).settings.cloud, gate.credentials))


def is_denied(call, *arguments):
    try:
        call(*arguments)
    except CloudError as error:
        return error.failure is Failure.DENIED
    return False


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ({}, set()),
        ({"size": ""}, set()),
        ({"size": "price = 0.1\npreemptible = true"}, {"iam:CreateServiceLinkedRole"}),
        (
            {"size": "preemptible = true"},
            {"iam:CreateServiceLinkedRole", "ec2:DescribeSpotPriceHistory"},
        ),
        ({"size": "max_scratch = 1T"}, {"ec2:CreateVolume", "ec2:ModifyInstanceAttribute", *MOVES}),
        ({"cloud": "iam_profile = nodes"}, {"iam:PassRole"}),
        ({"cloud": "key_name = ops\nsubnet_ids = subnet-1"}, {"ec2:DescribeKeyPairs"}),
        ({"size": "price = 0.1\n[Profile unused]\nkms_key_id = alias/other"}, set()),
        ({"size": "price = 0.1\n[Profile default]\nkms_key_id = alias/aws/ebs"}, set()),
    ],
)
def test_it_has_only_the_actions_that_the_config_calls_for(printed, config, more):
    assert actions_of(json.loads(printed("--no-imports", **config).stdout)) == ALWAYS | more


@pytest.mark.parametrize(
    ("config", "action"),
    [({"region": "us-gov-west-1"}, "pricing:GetProducts")],
)
def test_it_leaves_out_a_look_that_would_tell_nothing(printed, config, action):
    assert actions_of(json.loads(printed("--no-imports", **config).stdout)) == ALWAYS - {action}


def test_imports_are_allowed_only_if_they_are_asked_for_or_a_size_has_disks(printed):
    plain = printed()
    assert (actions_of(json.loads(plain.stdout)), "snapshot" in plain.stdout, plain.stderr) == (ALWAYS, False, "")
    with_disks = printed(size="disks = genomes")
    assert actions_of(json.loads(with_disks.stdout)) == ALWAYS | IMPORTS and "--disk" in with_disks.stderr
    assert printed("--imports").stdout == with_disks.stdout
    with_url = printed(cloud="[API]\nnode_url = https://head.example.org")  # which was enough for 0.1.0
    assert with_url.stdout == plain.stdout and "allows no imported disk" in with_url.stderr


def test_only_the_named_disks_can_be_imported(printed):
    result = printed("--disk", "vol-0000000a", "--disk", "snap-0000000a", size="disks = genomes\nmax_scratch = 1T")
    policy, prefix = json.loads(result.stdout), "arn:aws:ec2:us-east-1:"
    for action, kind in (*((move, "1:volume/vol") for move in MOVES), ("ec2:RunInstances", ":snapshot/snap")):
        assert allows(policy, Ask(action, f"{prefix}{kind}-0000000a", {}))
        assert not allows(policy, Ask(action, f"{prefix}{kind}-0000000b", {}))
    assert (actions_of(policy) >= IMPORTS, result.stderr) == (True, "")
    assert "snapshot" not in printed("--disk", "vol-0000000a").stdout.lower()
    assert not actions_of(json.loads(printed("--disk", "snap-0000000a").stdout)) & MOVES


@pytest.mark.parametrize(("region", "partition"), [("cn-north-1", "aws-cn"), ("us-gov-east-1", "aws-us-gov")])
def test_arns_are_in_the_regions_partition(printed, region, partition):
    statements = json.loads(printed(region=region, cloud="iam_profile = p").stdout)["Statement"]
    assert {arn.split(":")[1] for each in statements for arn in each["Resource"] if arn != "*"} == {partition}


@pytest.mark.parametrize(
    "key",
    ["1234", "arn:aws:kms:us-east-1:111122223333:key/1234", "alias/a", "arn:aws:kms:us-east-1:111122223333:alias/a"],
)
@pytest.mark.parametrize("is_default", [False, True])
def test_only_the_named_key_can_be_used_and_only_for_ec2(printed, key, is_default):
    result = printed("--default-key", key) if is_default else printed(size=f"[Profile default]\nkms_key_id = {key}")
    policy = json.loads(result.stdout)
    arn, named = "arn:aws:kms:us-east-1:111122223333:key/1234", {"kms:ResourceAliases": ["alias/a", "alias/b"]}
    for action, by_ec2 in (
        ("kms:Decrypt", {"kms:ViaService": "ec2.us-east-1.amazonaws.com"}),
        ("kms:CreateGrant", {"kms:GrantIsForAWSResource": "true"}),
    ):
        assert allows(policy, Ask(action, arn, named | by_ec2))
        assert not allows(policy, Ask(action, arn, named))
        assert not allows(policy, Ask(action, f"{arn}5", by_ec2))
    assert allows(policy, Ask("kms:GenerateDataKeyWithoutPlaintext", arn, named))  # as `check --cloud` tries it
    assert not allows(policy, Ask("kms:GenerateDataKeyWithoutPlaintext", f"{arn}5", {}))


def test_names_are_no_wildcards_and_a_guessed_role_is_owned_up_to(printed):
    guessed = printed(cloud="key_name = ops*\niam_profile = arn:aws:iam::123456789012:instance-profile/x/batch")
    assert ':key-pair/ops${*}"' in guessed.stdout and ':role/batch"' in guessed.stdout
    assert "--node-role" in guessed.stderr
    told = printed("--node-role", "x/worker", cloud="iam_profile = batch")
    assert (':role/x/worker"' in told.stdout, told.stderr) == (True, "")


@pytest.mark.parametrize(
    ("options", "config", "words"),
    [
        (["--node-role", "*"], {"cloud": "iam_profile = p"}, "not a role's name"),
        (["--node-role", "r"], {}, "no iam_profile"),
        (["--default-key", "*"], {}, "not a key's id"),
        (["--no-imports"], {"size": "disks = genomes"}, "have disks"),
        (["--disk", "vol-*"], {}, "not the id of a volume"),
        (["--disk", "vol-0000000a", "--imports"], {}, "leave out --imports"),
        ([], {"region": "moon-base-1"}, "no AWS partition"),
    ],
)
def test_it_refuses_what_would_give_a_wrong_policy(printed, options, config, words):
    result = printed(*options, **config)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@contextmanager
def serving(site, gate):
    config = read_config(site.config_path, to_run=True)
    with Daemon(config, credentials=gate.credentials), SimulatedNodes(site.cloud, boot_seconds=0.05):
        yield


def live_a_whole_life(site, gate, volume, snapshot):
    cloud, at = site.cloud, ("-c", site.config_path)
    assert invoke("check", "--cloud", *at, **gate.environment).exit_code == 0
    text = site.config_path.read_text()
    site.config_path.write_text(text.replace("node_url", "# node_url"))  # so that the first node uses its console
    with serving(site, gate):
        site.submit("stays", scratch="400G")
        site.until_state("stays", "ready")
    site.config_path.write_text(text)
    with serving(site, gate):
        leaked = cloud.add_volume()
        gate.account.ec2.create_tags([leaked], cloud.launches[0].volume_tags | {"nodemanager:launch": "launch-gone"})

        invoke_for_json("disks", "import", "results", "--volume", volume, *at)
        invoke_for_json("disks", "import", "genomes", "--snapshot", snapshot, *at)
        site.submit("imports", disks=["results", "genomes"], preemptible=True)
        site.until_state("imports", "ready")
        site.release("imports")
        wait_for(lambda: len(cloud.running()) == 1, "the idle node to be stopped")
        wait_for(lambda: leaked not in gate.account.ec2.volumes, "the leaked volume to be swept")
    assert invoke("down", "--force", *at, **gate.environment).exit_code == 0
    assert (cloud.running(), list(gate.account.ec2.volumes)) == ([], [volume])


@pytest.mark.slow
def test_the_daemons_whole_life_runs_under_the_policy_and_needs_all_of_it(site):
    volume, snapshot = site.cloud.add_volume(), site.cloud.add_snapshot()
    gate, policy = Gate(site.cloud), policy_of(site, "--disk", volume, "--disk", snapshot)
    with gate.in_force(policy):
        live_a_whole_life(site, gate, volume, snapshot)
    assert gate.denied == []
    # The embedded cloud has no Pricing API, keys or service-linked roles.
    unused = actions_of(policy) - {ask.action for ask in gate.asked}
    assert unused - {"ec2:GetEbsDefaultKmsKeyId"} == {
        "pricing:GetProducts",
        "kms:DescribeKey",
        "iam:CreateServiceLinkedRole",
    }
    for statement in policy["Statement"]:
        rest = {"Statement": [each for each in policy["Statement"] if each is not statement]}
        assert set(statement["Action"]) <= unused or not all(allows(rest, ask) for ask in gate.asked), statement

    send = cloud_as(gate, site)._call
    for action, parameters in gate.calls.items():
        with gate.by_moto(policy):
            assert not is_denied(send, action, parameters), action
        with gate.by_moto(without(policy, f"ec2:{action}")):
            assert is_denied(send, action, parameters), action


@pytest.mark.slow
def test_the_daemon_launches_under_a_policy_without_the_looks_at_prices_and_keys(tmp_path, cloud):
    site, gate = DaemonProcess(tmp_path, cloud), Gate(cloud)
    policy = policy_of(site)
    for action in ("ec2:DescribeSubnets", "ec2:GetEbsDefaultKmsKeyId", "kms:DescribeKey", "pricing:GetProducts"):
        policy = without(policy, action)
    with gate.in_force(policy), serving(site, gate):
        site.submit("job")
        site.until_state("job", "ready")
    assert {ask.action for ask in gate.denied} == {"ec2:DescribeSubnets"}


def test_the_policy_keeps_even_a_faulty_daemon_from_what_is_not_its_own(site, cloud):
    gate, settings = Gate(cloud), read_config(site.config_path).settings.cloud
    ec2 = cloud_as(gate, site)
    order = replace(
        ORDER,
        count=1,
        image=Image(cloud.image_id),
        tags={CLUSTER_TAG: "test"},
        subnet_id=cloud.subnet_ids[0],
        security_groups=settings.security_groups,
    )
    (untagged,) = ec2.launch(replace(order, client_token="untagged", tags={}))
    (theirs,) = ec2.launch(replace(order, client_token="theirs", tags={CLUSTER_TAG: "another"}))
    volume = cloud.add_volume()
    with gate.in_force(policy_of(site, "--imports")):
        for instance in (untagged, theirs):
            assert is_denied(ec2.terminate, [instance.id])
            assert is_denied(ec2.console_output, instance.id)
            assert is_denied(ec2.attach_volume, volume, instance.id, "/dev/sdz")
            assert is_denied(ec2.detach_volume, volume, instance.id)
        assert is_denied(ec2.delete_volume, volume)
        for change in (
            {"tags": {}},
            {"tags": {CLUSTER_TAG: "another"}},
            {"image": Image(cloud.add_image())},
            {"subnet_id": None},
            {"security_groups": ()},
            {"key_name": cloud.add_key_pair("other")},
            {"iam_profile": "admin"},
        ):
            assert is_denied(ec2.launch, replace(order, **change)), change
        (ours,) = ec2.launch(order)
        ec2.attach_volume(volume, ours.id, "/dev/sdz")
        ec2.terminate([ours.id])
    assert {machine.instance_id for machine in cloud.running()} == {untagged.id, theirs.id}


@pytest.mark.parametrize("imports", ["--imports", "--no-imports"])
def test_the_policy_lets_only_the_clusters_own_scratch_grow(tmp_path, cloud, imports):
    site, gate = DaemonProcess(tmp_path, cloud, sizes=GROWING), Gate(cloud)
    ec2, order = cloud_as(gate, site), replace(ORDER, image=Image(cloud.image_id), zone=ADDED.zone)
    ours, theirs = (
        ec2.launch(replace(order, client_token=name, tags={CLUSTER_TAG: name}))[0].id for name in ("test", "another")
    )
    added, imported = replace(ADDED, tags={CLUSTER_TAG: "test"}), cloud.add_volume()
    with gate.in_force(policy_of(site, imports)):
        assert is_denied(ec2.create_volume, replace(added, tags={}))
        assert is_denied(ec2.create_volume, replace(added, tags={CLUSTER_TAG: "another"}))
        volume = ec2.create_volume(added).id
        assert is_denied(ec2.attach_volume, volume, theirs, "/dev/sdp")
        assert is_denied(ec2.attach_volume, imported, ours, "/dev/sdq") == (imports == "--no-imports")
        assert is_denied(ec2._mark_for_deletion, ours, "/dev/sdq", imported)
        assert is_denied(ec2.delete_with_instance, theirs, "/dev/sdf")
        assert is_denied(ec2._call, "ModifyInstanceAttribute", {"InstanceId": ours, "UserData.Value": "eA=="})
        ec2.attach_volume(volume, ours, "/dev/sdp")
        ec2._mark_for_deletion(ours, "/dev/sdp", volume)
        assert ec2.find_volume(volume).uses[0].delete_on_termination
        ec2.detach_volume(volume, ours)  # as for a growth that is given up


def test_check_cloud_warns_of_a_policy_that_lets_no_scratch_grow(tmp_path, cloud):
    site, gate = DaemonProcess(tmp_path, cloud, sizes=GROWING), Gate(cloud)

    def growth_under(policy):
        with gate.in_force(policy):
            checks = invoke_for_json("check", "--cloud", "-c", site.config_path, **gate.environment)["cloud"]
        return next(check for check in checks if check["check"] == "growth")

    assert growth_under(policy_of(site))["outcome"] == "ok"
    refused = growth_under(without(policy_of(site), "ec2:CreateVolume"))
    assert refused["outcome"] == "warning"
    assert "can't grow" in refused["message"] and "nodemanager iam-policy" in refused["remedy"]
    assert cloud.leftovers() == []


def test_check_cloud_names_the_cure_when_moto_refuses_a_launch(site):
    gate = Gate(site.cloud)
    with gate.by_moto(without(policy_of(site), "ec2:RunInstances")):
        result = invoke("check", "--cloud", "-c", site.config_path, **gate.environment)
    assert result.exit_code == 1
    assert "ec2:RunInstances" in result.stderr and "nodemanager iam-policy" in result.stderr


def test_moto_alone_cannot_judge_a_resource(site):
    """Why `Gate` has a judge of its own. Should this fail, moto has learnt to."""
    gate = Gate(site.cloud)
    any_volume = {"Effect": "Allow", "Action": ["ec2:DeleteVolume"], "Resource": ["arn:aws:ec2:*:*:volume/*"]}
    with gate.by_moto({"Version": "2012-10-17", "Statement": [any_volume]}, as_written=True):
        assert is_denied(cloud_as(gate, site).delete_volume, site.cloud.add_volume())
