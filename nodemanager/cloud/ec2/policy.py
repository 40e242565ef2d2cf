"""The least IAM policy under which the daemon, `check --cloud` and `down` can do what one config asks of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import botocore.session
from botocore.exceptions import UnknownRegionError

from nodemanager.cloud.ec2.catalog.price_calls import OTHER_CURRENCIES, PRICING_REGIONS
from nodemanager.model.cloud import CLUSTER_TAG
from nodemanager.model.settings import CloudSettings

MAX_POLICY_CHARS = 6_144  # of a managed policy, white space apart

Statement = dict[str, object]
Conditions = Mapping[str, Mapping[str, object]]

_SPOT_SERVICE = "spot.amazonaws.com"
_MOVES = ["ec2:AttachVolume", "ec2:DetachVolume"]
_KEY_USES = ("Decrypt", "DescribeKey", "GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo")


@dataclass(frozen=True, slots=True)
class Uses:
    """What a config calls for beyond its `[Cloud]` section."""

    image_ids: frozenset[str]  # none: any image
    kms_keys: frozenset[str]  # ids, aliases or ARNs
    node_role: str | None  # the role in the instance profile: a name, with any path, or an ARN
    spot: bool
    spot_prices: bool
    imports: bool  # of any volume or snapshot
    import_ids: frozenset[str]  # the volumes and snapshots that may be imported, if not any
    growth: bool


def partition_of(region: str) -> str | None:
    try:
        return botocore.session.Session().get_partition_for_region(region)
    except UnknownRegionError:
        return None


def least_policy(cloud: CloudSettings, partition: str, uses: Uses) -> dict[str, object]:
    writer = _Writer(cloud, partition, uses)
    ec2 = (writer.looking(), writer.launching(), writer.own_nodes(), writer.growth(), writer.imports())
    parts = (*ec2, writer.roles(), writer.keys())
    return {"Version": "2012-10-17", "Statement": [statement for part in parts for statement in part]}


@dataclass(frozen=True, slots=True)
class _Writer:
    """Writes a policy's statements. ARNs leave the account open, as a shared subnet or key is another account's."""

    cloud: CloudSettings
    partition: str
    uses: Uses

    def looking(self) -> Iterator[Statement]:
        """Allow the read-only calls, which take no resource. sts:GetCallerIdentity needs no permission."""
        needed = {
            "Images": self.uses.image_ids,
            "InstanceTypes": True,
            "Instances": True,
            "KeyPairs": self.cloud.key_name,
            "SecurityGroups": True,
            "Snapshots": self.uses.imports or self._named("snap-"),
            "SpotPriceHistory": self.uses.spot_prices and self.partition not in OTHER_CURRENCIES,
            "Subnets": True,
            "Volumes": True,
        }
        actions = [f"ec2:Describe{what}" for what, is_needed in needed.items() if is_needed]
        actions.append("ec2:GetEbsDefaultKmsKeyId")
        yield _allow("Look", actions, ["*"], {"StringEquals": {"aws:RequestedRegion": self.cloud.region}})
        if self.partition in PRICING_REGIONS:
            yield _allow("ReadPrices", ["pricing:GetProducts"], ["*"])

    def launching(self) -> Iterator[Statement]:
        """Allow launches. EC2 authorises each thing that one uses or makes, but for an untagged spot request."""
        cloud, made = self.cloud, [*self._arns("instance"), *self._arns("volume")]
        used = [
            *self._arns("image", sorted(self.uses.image_ids), account=""),
            *self._arns("subnet", cloud.subnet_ids),
            *self._arns("security-group", cloud.security_groups),
            *(self._arns("key-pair", [cloud.key_name]) if cloud.key_name else []),
            *self._arns("network-interface"),
        ]
        yield _allow("LaunchWith", ["ec2:RunInstances"], used)
        yield _allow("LaunchOnlyTagged", ["ec2:RunInstances"], made, self._tagged)
        # Or the daemon could give anything the cluster's tag, and then delete it.
        at_launch = {"StringEquals": {"ec2:CreateAction": "RunInstances"}}
        yield _allow("TagOnlyAtLaunch", ["ec2:CreateTags"], made, at_launch)

    def own_nodes(self) -> Iterator[Statement]:
        actions = ["ec2:GetConsoleOutput", "ec2:TerminateInstances"]
        yield _allow("ManageOwnNodes", actions, self._arns("instance"), self._ours)
        yield _allow("DeleteOwnVolumes", ["ec2:DeleteVolume"], self._arns("volume"), self._ours)

    def growth(self) -> Iterator[Statement]:
        """Allow volumes to be added to a running node and set to end with it, or taken off if that fails."""
        if not self.uses.growth:
            return
        nodes, volumes, modify = self._arns("instance"), self._arns("volume"), ["ec2:ModifyInstanceAttribute"]
        yield _allow("GrowOnlyTagged", ["ec2:CreateVolume"], volumes, self._tagged)
        at_creation = {"StringEquals": {"ec2:CreateAction": "CreateVolume"}}
        yield _allow("TagOnlyAtGrowth", ["ec2:CreateTags"], volumes, at_creation)
        if not self.uses.imports:  # whose statements allow this and more
            yield _allow("GrowOwnNodes", _MOVES, [*nodes, *volumes], self._ours)
        # The action could otherwise change user data. Published policies spell the attribute with either initial.
        only_mappings = {"StringEqualsIgnoreCase": {"ec2:Attribute": "blockDeviceMapping"}}
        yield _allow("EndVolumesWithOwnNodes", modify, nodes, {**self._ours, **only_mappings})
        yield _allow("EndOwnVolumesWithNodes", modify, volumes, self._ours)

    def imports(self) -> Iterator[Statement]:
        """Allow volumes and snapshots to be imported. They lack our tags, so it is either those named or any."""
        volumes, snapshots = self._named("vol-"), self._named("snap-")
        if self.uses.imports or volumes:
            # The daemon always names the instance in a detach. Whether the tag limits one that names none is unproven.
            yield _allow("ImportToOwnNodes", _MOVES, self._arns("instance"), self._ours)
            yield _allow("ImportVolumes", _MOVES, self._arns("volume", volumes))
        if self.uses.imports or snapshots:
            yield _allow("ImportSnapshots", ["ec2:RunInstances"], self._arns("snapshot", snapshots))

    def _named(self, prefix: str) -> list[str]:
        return sorted(each for each in self.uses.import_ids if each.startswith(prefix))

    def roles(self) -> Iterator[Statement]:
        prefix = f"arn:{self.partition}:iam::*:role"
        if role := self.uses.node_role:
            services = ["ec2.amazonaws.com", *(["ec2.amazonaws.com.cn"] if self.partition == "aws-cn" else [])]
            arn = role if role.startswith("arn:") else f"{prefix}/{role}"
            yield _allow("PassNodeRole", ["iam:PassRole"], [arn], {"StringEquals": {"iam:PassedToService": services}})
        if self.uses.spot:  # an account's first spot launch makes this role
            arn = f"{prefix}/aws-service-role/{_SPOT_SERVICE}/AWSServiceRoleForEC2Spot"
            for_spot = {"StringEquals": {"iam:AWSServiceName": _SPOT_SERVICE}}
            yield _allow("MakeSpotRole", ["iam:CreateServiceLinkedRole"], [arn], for_spot)

    def keys(self) -> Iterator[Statement]:
        """Allow use of the KMS keys, for launched and added volumes. An alias can be named only in a condition."""
        prefix = f"arn:{self.partition}:kms:{self.cloud.region}:*:key"
        # Only the cloud knows which key is the account's default for EBS, and `check --cloud` looks at that one.
        yield _allow("LookAtKeys", ["kms:DescribeKey"], [f"{prefix}/*"])
        aliases = {key: key[key.index("alias/") :] for key in self.uses.kms_keys if "alias/" in key}
        by_id = sorted(self.uses.kms_keys - aliases.keys())
        if by_id:
            yield from self._use_keys("Keys", [key if key.startswith("arn:") else f"{prefix}/{key}" for key in by_id])
        # The policy of a key that AWS manages lets the whole account use it through EC2.
        if names := sorted({alias for alias in aliases.values() if not alias.startswith("alias/aws/")}):
            named = {"ForAnyValue:StringEquals": {"kms:ResourceAliases": names}}
            yield from self._use_keys("KeysByAlias", [f"{prefix}/*"], named)

    def _use_keys(self, name: str, arns: list[str], conditions: Conditions | None = None) -> Iterator[Statement]:
        through_ec2 = {"StringEquals": {"kms:ViaService": f"ec2.{self.cloud.region}.amazonaws.com"}}
        for_aws = {"Bool": {"kms:GrantIsForAWSResource": "true"}}
        yield _allow(f"Use{name}", [f"kms:{use}" for use in _KEY_USES], arns, {**through_ec2, **(conditions or {})})
        # `check --cloud` tries the key itself, and not through EC2. This action reveals and decrypts nothing.
        yield _allow(f"Try{name}", ["kms:GenerateDataKeyWithoutPlaintext"], arns, conditions)
        yield _allow(f"Grant{name}", ["kms:CreateGrant"], arns, {**for_aws, **(conditions or {})})

    @property
    def _tagged(self) -> Conditions:
        return {"StringEquals": {f"aws:RequestTag/{CLUSTER_TAG}": self.cloud.cluster}}

    @property
    def _ours(self) -> Conditions:
        return {"StringEquals": {f"aws:ResourceTag/{CLUSTER_TAG}": self.cloud.cluster}}

    def _arns(self, kind: str, names: Iterable[str] = (), account: str = "*") -> list[str]:
        """The ARNs of these resources, or of all of that kind if none are named."""
        prefix = f"arn:{self.partition}:ec2:{self.cloud.region}:{account}:{kind}"
        return [f"{prefix}/{_literal(name)}" for name in names] or [f"{prefix}/*"]


def _allow(name: str, actions: list[str], resources: list[str], conditions: Conditions | None = None) -> Statement:
    statement: Statement = {"Sid": name, "Effect": "Allow", "Action": actions, "Resource": resources}
    return statement | ({"Condition": conditions} if conditions else {})


def _literal(name: str) -> str:
    """Escape what IAM would take for a wildcard or a variable."""
    return re.sub(r"[*?$]", r"${\g<0>}", name)
