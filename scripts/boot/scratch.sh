# shellcheck shell=bash
# Merges DISKS into one mounted filesystem. Every step can be cut off and run again.

name_scratch() {
    choose_mark "$1"
    GROUP=nodemanager_${MARK:0:8}
    DEVICE=/dev/mapper/$GROUP-scratch
    # On the root disk, and not empty only from before the first write to scratch until its filesystem is whole.
    UNFINISHED=/var/lib/$GROUP.unfinished
}

# Leaves in MOUNTED whatever is on the mount point.
scratch_is_mounted() {
    MOUNTED=$(findmnt -no SOURCE --mountpoint "$NODEMANAGER_MOUNT_POINT") && [[ $MOUNTED == "$DEVICE" ]]
}

free_bytes() {
    local blocks
    blocks=$(stat -f -c '%a * %S' "$NODEMANAGER_MOUNT_POINT")
    echo $((blocks))
}

require_free() {
    local free
    free=$(free_bytes)
    ((free >= $1)) || fail "$NODEMANAGER_MOUNT_POINT has $free bytes free, and needs $1"
}

# LVM, shown only our disks. Copies of its metadata would take time, and scratch is never restored from them.
scratch_lvm() {
    local filter
    printf -v filter '"a|^%s$|",' "${DISKS[@]}"
    lvm "$1" --config "devices{filter=[$filter\"r|.*|\"] use_devicesfile=0} backup{backup=0 archive=0}" "${@:2}" 9>&-
}

# Follows scratch_is_mounted.
mount_scratch() {
    # cloud-init mounts instance storage on /mnt, which may be the mount point too.
    [[ -z $MOUNTED || " ${DISKS[*]} " == *" $MOUNTED "* ]] ||
        fail "something else is mounted on $NODEMANAGER_MOUNT_POINT"
    need lvm lvm2
    if is_whole; then
        retry scratch_lvm vgchange --activate y "$GROUP"
    else
        if [[ $FILESYSTEM == xfs ]]; then need mkfs.xfs xfsprogs; else need mkfs.ext4 e2fsprogs; fi
        echo building >"$UNFINISHED"
        sync "$UNFINISHED"
        clear_disks
        merge_disks
        make_filesystem
        : >"$UNFINISHED"
        sync "$UNFINISHED"
    fi
    [[ -d $NODEMANAGER_MOUNT_POINT ]] || mkdir -p "$NODEMANAGER_MOUNT_POINT" ||
        fail "cannot make the mount point $NODEMANAGER_MOUNT_POINT"
    retry mount -o noatime "$DEVICE" "$NODEMANAGER_MOUNT_POINT"
}

# True if an earlier boot finished the filesystem and no disk has been lost since. Any doubt fails: false means wiping.
is_whole() {
    local disk group lost listing
    [[ ! -s $UNFINISHED ]] || return 1
    for disk in "${DISKS[@]}"; do
        [[ ${CONTENT[$disk]} == ours ]] || return 1
    done
    listing=$(scratch_lvm pvs --noheadings -o vg_name,vg_missing_pv_count "${DISKS[@]}") ||
        fail "LVM cannot read ${DISKS[*]}"
    while read -r group lost; do
        [[ $group == "$GROUP" && $lost == 0 ]] || return 1
    done <<<"$listing"
}

clear_disks() {
    local disk
    [[ ! -e $DEVICE ]] || retry dmsetup remove "$DEVICE"
    for disk in "${DISKS[@]}"; do
        [[ ${CONTENT[$disk]} != data ]] || release_storage "$disk"
        [[ ${CONTENT[$disk]} == blank ]] || retry wipefs --all "$disk"
    done
}

# Instance storage may come formatted, and cloud-init may have mounted it.
release_storage() {
    local part target
    for part in $(lsblk -nrpo NAME "$1"); do
        [[ $part == "$1"* ]] || fail "instance storage $1 is in use by $part"
        while target=$(findmnt -fno TARGET --source "$part"); do
            retry umount "$target"
            forget_mount "$target"
        done
        if grep -q "^$part " /proc/swaps; then
            retry swapoff "$part"
            forget_mount "$part" "UUID=$(lsblk -ndo UUID "$part")"
        fi
    done
}

# A line in fstab for a filesystem that is gone could stop the next boot. It is known by its source or its target.
forget_mount() {
    local line source target
    [[ -f /etc/fstab ]] || return 0
    while IFS= read -r line || [[ $line ]]; do
        read -r source target _ <<<"$line"
        [[ " $* " != *" $target "* && " $* " != *" $source "* ]] || line="# $line"
        printf '%s\n' "$line"
    done </etc/fstab >/etc/fstab.new
    mv /etc/fstab.new /etc/fstab
}

# LVM is shown this disk alone, or it would read every other disk for each one.
label_disk() {
    local uuid DISKS=("$1")
    read -r uuid </proc/sys/kernel/random/uuid
    retry scratch_lvm pvcreate --yes --norestorefile --uuid "$MARK${uuid: -12}" "$1"
}

# A stripe is only as long as its smallest disk, so like disks are striped and each such set is appended.
# Instance storage goes first, as it is the faster.
merge_disks() {
    local disk key like order=() grow=(lvcreate --yes --name scratch --extents 100%PVS "$GROUP")
    local -A sets=()
    for disk in "${DISKS[@]}"; do
        label_disk "$disk"
        key=${KIND[$disk]}${BYTES[$disk]}
        if [[ -z ${sets[$key]-} ]]; then
            if [[ $key == storage* ]]; then order=("$key" "${order[@]}"); else order+=("$key"); fi
        fi
        sets[$key]+=" $disk"
    done
    # Each disk loses what is left over from whole extents.
    retry scratch_lvm vgcreate --physicalextentsize 1m "$GROUP" "${DISKS[@]}"
    for key in "${order[@]}"; do
        read -ra like <<<"${sets[$key]}"
        retry scratch_lvm "${grow[@]}" --stripes "${#like[@]}" --stripesize 256k "${like[@]}"
        grow=(lvextend --extents +100%PVS "$GROUP/scratch")
    done
}

# Each version of mkfs has its own defaults, so all that decides the overhead is pinned. After a change here,
# run benchmarks/overhead.py: the allowance rests on it.
make_filesystem() {
    local disk total=0 log_mib
    for disk in "${DISKS[@]}"; do
        total=$((total + ${BYTES[$disk]}))
    done
    # A MiB of log for every 4 GiB. Newer versions of mkfs.xfs refuse less than 64 MiB.
    log_mib=$((total >> 32))
    log_mib=$((log_mib < 64 ? 64 : log_mib > 1024 ? 1024 : log_mib))
    if [[ $FILESYSTEM == xfs ]]; then
        retry mkfs.xfs -qfK -b size=4096 -i size=512 -m reflink=0,rmapbt=0,finobt=1 -l "size=${log_mib}m" "$DEVICE"
    else
        retry mkfs.ext4 -qF -m 0 -b 4096 -I 256 -i 65536 -J "size=$log_mib" -O 64bit,flex_bg,^resize_inode \
            -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 "$DEVICE"
    fi
}

# Moves a directory onto scratch with what it holds. Docker must not be using its own meanwhile.
bind_directory() {
    local home=$NODEMANAGER_MOUNT_POINT/.nodemanager/bind/${1//\//%} service=${1#/var/lib/} paused=
    [[ ! $1 -ef $home ]] || return 0
    if [[ $service =~ ^(docker|containerd)$ ]] && systemctl -q is-active "$service"; then
        retry systemctl stop "$service"
        paused=$service
    fi
    mkdir -p "$1" "${home%/*}"
    if [[ ! -d $home ]]; then
        rm -rf "$home.part"
        cp -ax "$1/." "$home.part"
        mv "$home.part" "$home"
    fi
    retry mount --bind "$home" "$1"
    [[ -z $paused ]] || systemctl start --no-block "$paused"
}
