#!/bin/bash
# Slurm's Epilog: removes the job's directory. It does nothing on other nodes.
# If it fails Slurm drains the node, which is right: the space that the next job would be promised is not free.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
MOUNT_POINT=/scratch
NODE_PREFIX=nm-
JOBS=$MOUNT_POINT/jobs

[[ ${SLURMD_NODENAME-} == "$NODE_PREFIX"* ]] || exit 0
[[ $SLURM_JOB_ID =~ ^[0-9]+$ ]] || exit 1
[[ -e $JOBS/$SLURM_JOB_ID ]] || exit 0
[[ ! -L $JOBS && $(stat -c %u:%a "$JOBS") == 0:755 ]] || exit 1
# rm follows no link, but would enter a bind mount. A private, non-recursive bind hides every mount from it.
# shellcheck disable=SC2016 # the inner shell expands these
unshare --mount sh -c 'mount --bind "$1" "$1" && rm -rf -- "$1/$2"' - "$JOBS" "$SLURM_JOB_ID"
