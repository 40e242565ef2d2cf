#!/bin/bash
# The first process of a test host, started in new namespaces: host.sh SYSTEM SHARED NAME
# Its root is SYSTEM under a layer in memory, with no disks in /dev. Only what is written under SHARED outlives it.
set -euo pipefail
system=$1 shared=$2 name=$3

if (($$ != 1)); then
    echo "host.sh mounts things, so it runs only in namespaces of its own" >&2
    exit 1
fi

layer=$shared/layer
root=$layer/root
mount -t tmpfs tmpfs "$layer"
mkdir "$layer/upper" "$layer/work" "$root"
mount -t overlay overlay -o "lowerdir=$system,upperdir=$layer/upper,workdir=$layer/work" "$root"

mkdir -p "$root"/{dev,run,tmp,proc,sys,etc/slurm}
for folder in dev run tmp; do
    mount -t tmpfs tmpfs "$root/$folder"
done
for device in null zero random urandom; do
    cp -a "/dev/$device" "$root/dev/"
done
ln -s /proc/self/fd "$root/dev/fd"
ln -s fd/0 "$root/dev/stdin"
ln -s fd/1 "$root/dev/stdout"
ln -s fd/2 "$root/dev/stderr"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"

mkdir -p "$root$shared" "$root/run/munge"
mount --bind "$shared" "$root$shared"
mount --bind "$shared/munge" "$root/run/munge"
mount --bind "$shared/etc" "$root/etc/slurm"
cp --remove-destination "$shared"/system/* "$root/etc/"

echo "$name" >/proc/sys/kernel/hostname
ip link set lo up

# The host ends when its input closes, so also when the tests are killed. Until then, bash reaps orphans.
exec chroot "$root" bash -c 'echo up; read -r'
