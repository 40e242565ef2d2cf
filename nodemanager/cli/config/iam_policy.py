"""`nodemanager iam-policy`: what the daemon's credentials must allow, and no more."""

import json
import re
from typing import TYPE_CHECKING, Annotated

import typer

from nodemanager.cli.errors import InputError
from nodemanager.cli.options import ConfigOption
from nodemanager.cli.output import print_json, warn

if TYPE_CHECKING:
    from nodemanager.cloud.ec2.policy import Uses
    from nodemanager.config.values import Config

_ROLE = re.compile(r"(arn:[a-z-]+:iam::[0-9]{12}:role/)?[\w+=,.@-][\w+=,.@/-]{0,575}", re.ASCII)
_DISK = re.compile(r"(vol|snap)-[0-9a-f]{8,32}")
_KEY = re.compile(
    r"(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:(key/|(?=alias/)))?(alias/[\w/-]{1,250}|[\w-]{1,128})", re.ASCII
)


def iam_policy(
    config_path: ConfigOption,
    disk: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A volume or snapshot that may be imported. Repeat it for each."),
    ] = None,
    imports: Annotated[
        bool | None,
        typer.Option(
            help="Allow any disk to be imported, which takes the right to attach any volume and copy any snapshot. "
            "It is the default only if a size has `disks` and no `--disk` is given.",
            show_default=False,
        ),
    ] = None,
    node_role: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The role in iam_profile, by name or ARN, if it is not named the same."),
    ] = None,
    default_key: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="The account's default key for EBS, by id, alias or ARN, if it is a customer managed key. "
            "`check --cloud` names it.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A policy is always JSON.")] = False,
) -> None:
    """Print the least IAM policy for this config. Uses no network."""
    from nodemanager.cloud.ec2.policy import MAX_POLICY_CHARS, least_policy, partition_of
    from nodemanager.config.load import read_config

    config = read_config(config_path)
    cloud = config.settings.cloud
    partition = partition_of(cloud.region)
    if partition is None:
        raise InputError(f"{cloud.region} is in no AWS partition that is known here; check region in [Cloud]")
    import_ids = frozenset(disk or ())
    imports = _allows_any_import(config, imports, import_ids)
    if default_key is not None and not _KEY.fullmatch(default_key):
        raise InputError(f"--default-key: {default_key[:80]!r} is not a key's id, alias or ARN")
    uses = _uses(config, _node_role(cloud.iam_profile, node_role), imports, import_ids, default_key)
    policy = least_policy(cloud, partition, uses)
    _warn_of_gaps(config, uses)
    if len(json.dumps(policy, separators=(",", ":"))) > MAX_POLICY_CHARS:
        warn(f"a managed policy holds {MAX_POLICY_CHARS:,} characters; share these statements between two")
    print_json(policy)


def _allows_any_import(config: "Config", given: bool | None, import_ids: frozenset[str]) -> bool:
    for each in sorted(import_ids):
        if not _DISK.fullmatch(each):
            raise InputError(f"--disk: {each[:80]!r} is not the id of a volume or a snapshot")
    if import_ids and given is not None:
        raise InputError("--disk names all that may be imported, so leave out --imports and --no-imports")
    names = ", ".join(size.id for size in config.sizes if size.disks)
    if names and given is False:
        raise InputError(f"--no-imports: these sizes have disks, which are imports: {names}")
    if given is not None or import_ids:
        return bool(given)
    if names:
        warn("as a size has disks, this policy can attach any volume and copy any snapshot; name them with --disk")
    elif config.settings.api.node_url:
        warn("this policy allows no imported disk; name each with --disk, or give --imports or --no-imports")
    return bool(names)


def _uses(
    config: "Config", node_role: str | None, imports: bool, import_ids: frozenset[str], default_key: str | None
) -> "Uses":
    from nodemanager.cloud.ec2.policy import Uses
    from nodemanager.config.sizes.resolve import image_id_of

    # An import may name any profile.
    profiles = config.profiles if imports or import_ids else [size.profile for size in config.sizes]
    unpriced = [size for size in config.sizes if size.price is None]
    return Uses(
        image_ids=frozenset(filter(None, (image_id_of(size, config.settings) for size in config.sizes))),
        kms_keys=frozenset(filter(None, (default_key, *(profile.kms_key_id for profile in profiles)))),
        node_role=node_role,
        spot=any(size.preemptible for size in config.sizes),
        spot_prices=any(size.preemptible for size in unpriced),
        imports=imports,
        import_ids=import_ids,
        growth=any(size.max_scratch_bytes for size in config.sizes),
    )


def _node_role(profile: str | None, given: str | None) -> str | None:
    """Work out the nodes' role for PassRole. It is the role inside the profile, which only IAM could name."""
    if given is not None and profile is None:
        raise InputError("--node-role: the config has no iam_profile, so nodes get no role")
    if given is not None and not _ROLE.fullmatch(given):
        raise InputError(f"--node-role: {given[:80]!r} is not a role's name or ARN")
    if given or profile is None:
        return given
    name = profile.rpartition("/")[2]
    warn(f"the role in the instance profile is taken to be named {name} too; if it is not, give --node-role")
    return name


def _warn_of_gaps(config: "Config", uses: "Uses") -> None:
    written = config.lines.get("cloud")
    for key in ("cluster", "region"):
        if written is None or key not in written.keys:
            warn(f"[Cloud] has no {key}, so this policy is for {getattr(config.settings.cloud, key)}")
    if not uses.image_ids:
        warn("the config has no image_id, which `run` needs; print the policy again once it has")
