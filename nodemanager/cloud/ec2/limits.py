"""EC2's default request rates, and the groups of instance families that share a vCPU quota."""

import re

from nodemanager.model.limits import Action, CloudLimits, Rate

_OWN_QUOTA = {"dl": "dl", "f": "f", "g": "g", "gr": "g", "vt": "g", "p": "p", "u": "u", "x": "x"} | {
    family: family for family in ("hpc", "inf", "mac", "trn")
}


def quota_group(instance_type: str) -> str:
    return _OWN_QUOTA.get(re.split("[^a-z]", instance_type)[0], "standard")


EC2_LIMITS = CloudLimits(
    rates={
        Action.LAUNCH: Rate(5, 2),
        Action.LAUNCHED_INSTANCES: Rate(1000, 2),
        Action.TERMINATE: Rate(100, 5),
        Action.TERMINATED_INSTANCES: Rate(1000, 20),
        # Half of the bucket for describing, which leaves the rest for the pages of listings.
        Action.INSPECT: Rate(50, 10),
    },
    quota_group=quota_group,
)
