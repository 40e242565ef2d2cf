"""Writes a first config: commented, with low caps, and valid as it is."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nodemanager.config.diagnostics import Notes, quoted
from nodemanager.config.parsers.plain import BadValueError
from nodemanager.config.schema import SCHEMA
from nodemanager.config.syntax.document import unquoted
from nodemanager.config.syntax.ini import read_ini
from nodemanager.config.syntax.text import with_plain_spaces

_COMMENT_COLUMN = 34
# These are all patterns, as a region may lack any type. Each matches a type in libcloud's tables, which is how such a
# gap is told from a misspelling.
_FAMILIES = {
    "x86_64": ("[cmr][678][ai]", "[cmr][68]id", "i[47]i", "i3e?"),
    "arm64": ("[cmr][678]g", "[cmr][678]gd", "i[48]g"),
}
# These are AMD's only families with NVMe. Below 16 vCPUs they would take over 8 hours to fill 4 TiB of volumes.
_FURTHER_PATTERNS = {"x86_64": ("[cmr]5ad.[48]xlarge", "[cmr]5ad.1?xlarge"), "arm64": ()}
_COMMONEST_TYPES = {"x86_64": "m6i.xlarge", "arm64": "m6g.xlarge"}

_TEMPLATE = """\
# A first config for nodemanager, with low caps. A bare amount is GiB, and relative paths start at this file's folder.
# Next: `nodemanager iam-policy -c FILE`, then `nodemanager check --cloud -c FILE`, then `nodemanager run -c FILE`.

[Daemon]
{state_dir}
max_nodes = 2                     # no launch passes a cap; raise them once a first node has worked
max_total_price = 2.00            # dollars an hour, instances and volumes together
max_total_scratch = 8T
idle_timeout = 1m                 # a node with no work is stopped after this long
orphan_timeout = 30m              # a node with no work stops itself if the daemon is silent this long
default_time_limit = 8h           # a forgotten request ends, and its files go with it

[API]
listen = 127.0.0.1:8989
# The daemon reaches its nodes over SSH, so their security group must allow TCP port 22 from this machine.

[Cloud]
{cluster}
{region}
{image_id}
{subnet_ids}
{security_groups}
{key_name}
{iam_profile}
# public_ip = true                # without this line, as the subnet says

[Scratch]
mount_point = /scratch

[Profile fast]                    # a class of volume
volume_type = gp3                 # each gives 125 MiB/s, and scratch is striped over as many as help

# The compute (c), general (m), memory (r) and storage (i) families. The more types, the lower the bill.
[Size general]                    # one size for each type that the region has
instance_type = {general_types}
max_vcpus = 64
max_scratch = 4T                  # volumes are sized at launch to the node's jobs, up to this
profile = fast

[Size small]                      # 2 vCPUs, whose link to EBS is too slow for terabytes
instance_type = {small_types}
max_scratch = 1000G
profile = fast
"""

_GUESS = """
[Size {name}]
price = 0.30                      # a guess, as no price is known here: remove this size once `check --cloud` finds some
max_scratch = 4T
profile = fast
"""

# Each key's section, its comment, and the example to show if it is not given.
_KEYS = {
    "state_dir": ("Daemon", "what it knows of its nodes; under systemd, /var/lib/nodemanager", "state"),
    "cluster": ("Cloud", "tags all that this daemon owns; no other daemon may use it", "genomics"),
    "region": ("Cloud", "credentials come from boto3's usual chain", "us-east-1"),
    "image_id": ("Cloud", "needed to launch: Linux with systemd and cloud-init", "ami-0123456789abcdef0"),
    "subnet_ids": ("Cloud", "all in one VPC; without any, the default VPC", "subnet-0123abcd, subnet-4567cdef"),
    "security_groups": ("Cloud", "must let in port 22 from here; without any, the VPC's default", "sg-0123abcd"),
    "key_name": ("Cloud", "the EC2 key pair of the image's own user, who has sudo", "my-key"),
    "iam_profile": ("Cloud", "only if jobs call AWS; nodes themselves don't", "batch-node"),
}


class StarterError(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def starter_config(given: Mapping[str, Sequence[str]], arch: str, priced_types: Collection[str]) -> str:
    """Return a config with the `given` values, or raise StarterError. `priced_types` have a price offline."""
    lines = {key: _line(key, given.get(key, ())) for key in _KEYS}
    general = [*(f"{family}.*xlarge" for family in _FAMILIES[arch]), *_FURTHER_PATTERNS[arch]]
    small = [f"{family}.large" for family in _FAMILIES[arch]]
    text = _TEMPLATE.format(**lines, general_types=", ".join(general), small_types=", ".join(small))
    # Patterns pass over a type with no known price, which might leave no size at all.
    if any(fnmatch.filter(priced_types, pattern) for pattern in general):
        return text
    return text + _GUESS.format(name=_COMMONEST_TYPES[arch])


def _line(key: str, values: Sequence[str]) -> str:
    section, comment, example = _KEYS[key]
    if not values:
        return _commented(f"# {key} = {example}", comment)
    written = _written(key, ", ".join(values), comment)
    try:
        SCHEMA[section][key](written)
    except BadValueError as error:
        raise StarterError(key, "; ".join(filter(None, (str(error), error.suggestion)))) from None
    return _commented(f"{key} = {written}", comment)


def _written(key: str, value: str, comment: str) -> str:
    """The plainest form that reads back as this very value, and not as a comment or a further line."""
    for form in (value, f'"{value}"', f"'{value}'") if value.isprintable() else ():
        line = with_plain_spaces(_commented(f"{key} = {form}", comment))
        (section,) = read_ini(f"[Cloud]\n{line}", Notes(Path()))
        if [unquoted(str(each.value)) for each in section.keys] == [value]:
            return form
    raise StarterError(key, f"{quoted(value)} can't be written on a line of a config")


def _commented(setting: str, comment: str) -> str:
    return f"{setting:<{_COMMENT_COLUMN - 2}}  # {comment}"
