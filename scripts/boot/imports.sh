# shellcheck shell=bash disable=SC2153 # the arrays come from disks.sh
# Puts imported disks at their paths and lets go of them. They hold someone's data: nothing here formats or repairs one.
# At shutdown systemd unmounts them, like any other mount.

# One record for each disk. A reboot empties both folders, so a link that it leaves behind leads to no other disk.
IMPORTS=$STATE/imports
LINKS=$STATE/devices

# A mount outlives the process that reports, and after a restart must not be taken for one that failed.
await_earlier_mount() {
    mkdir -p "$IMPORTS"
    flock "$IMPORTS" true
}

# Ends mount_import's subshell. It is the disk that has failed, and not the node.
refuse() {
    echo "$*"
    exit 1
}

# mount_import NAME VOLUME_ID DEVICE MODE PATH ro|rw, in a subshell. It does nothing if the disk has yet to show up.
mount_import() {
    [[ $# == 6 && $4 =~ ^(mount|block)$ && $6 =~ ^r[ow]$ ]] || refuse "the node does not understand: mount $*"
    local name=$1 mode=$4 path=$5 access=$6 disk source parts existing serial options type output
    check_path
    find_import "$2" "$3" || return 0
    # It may be a clone of a disk that an operator has added to scratch, and must not stand in for that at a reboot.
    serial=${SERIAL[$disk]}
    [[ -z $serial ]] || grep -qsxF "$serial" "$RECORDS.imported" || echo "$serial" >>"$RECORDS.imported"
    find_parts "$disk"
    check_distinct_from_root
    is_unclaimed || refuse "$disk is already in use on the node"
    output=$(blockdev "--set$access" "${parts[@]}" 2>&1) || refuse "$output"
    source=$disk
    [[ $mode == block ]] || choose_filesystem
    clear_path
    # The record comes first, so that no disk is ever in use without being reported.
    echo "$disk $source $mode $path $existing $serial" >"$IMPORTS/$name" || refuse "the node's /run is full"
    if ! output=$(if [[ $mode == mount ]]; then place_mount; else place_block; fi 2>&1); then
        is_at_path || forget_import
        refuse "$output"
    fi
}

check_path() {
    local other record
    [[ $path =~ ^(/[A-Za-z0-9._-]+)+$ && $path/ != */./* && $path/ != */../* ]] || refuse "$path is no plain absolute path"
    [[ $(realpath -m "${path%/*}/") == "$(dirname "$path")" ]] || refuse "$path leads through a link"
    while read -r other; do
        ! overlap "$path" "$other" || refuse "$path overlaps scratch, at $other"
    done < <(realpath -m "$NODEMANAGER_MOUNT_POINT" "${BIND_PATHS[@]}")
    for other in /dev /etc /proc /run /sys "$HERE"; do
        ! overlap "$path" "$other" || refuse "$path overlaps $other, which the node needs"
    done
    for record in "$IMPORTS"/*; do
        read -r _ _ _ other _ <"$record"
        ! overlap "$path" "$other" || refuse "$path overlaps the disk ${record##*/}, at $other"
    done
}

overlap() {
    [[ $1/ == "$2"/* || $2/ == "$1"/* ]]
}

# find_import VOLUME_ID DEVICE sets `disk`. An unknown id is `-`. A mapping name counts only where no id contradicts it.
find_import() {
    local each number serial=${1/-/} slot=${2#/dev/}
    slot=${slot#sd} slot=${slot#xvd} disk=
    list_disks
    for each in "${ALL_DISKS[@]}"; do
        if [[ $serial && ${SERIAL[$each]} == "$serial" ]]; then
            disk=$each
            break
        elif [[ $slot && ${SLOT[$each]} == "$slot" && ${KIND[$each]} == volume ]]; then
            [[ $serial && ${SERIAL[$each]} =~ ^vol[0-9a-f]+$ ]] || disk=$each
        fi
    done
    # Until udev has seen it, its partitions may be missing.
    [[ $disk ]] && read -r number <"/sys/block/${disk##*/}/dev" && [[ -e /run/udev/data/b$number ]]
}

# Firmware, boot loader and fstab all find partitions by these names, so a reboot could start from a clone of the root
# disk and write to it. Nothing on the node can prevent that, but the daemon detaches a disk that is refused.
check_distinct_from_root() {
    local each name root roots=() names
    root=$(findmnt -nvo SOURCE /) || true
    [[ ! -b $root ]] || mapfile -t roots < <(disks_under "$root")
    names=$(names_on "$disk")
    for each in "${roots[@]}"; do
        while read -r name; do
            # Unrelated disks share partitions' labels, such as "primary".
            [[ $name != PARTLABEL=* ]] || grep -qsF "$name" /proc/cmdline /etc/fstab || continue
            ! grep -qxF "$name" <<<"$names" ||
                refuse "it shares $name with the node's root disk, so the node could boot from it; give it labels and UUIDs of its own"
        done < <(names_on "$each")
    done
}

# The labels and UUIDs of a disk's partitions and filesystems, as fstab would have them.
names_on() {
    local part parts
    find_parts "$1"
    for part in "${parts[@]}"; do
        blkid -p -o export -s LABEL -s UUID -s PART_ENTRY_UUID -s PART_ENTRY_NAME "$part" || true
    done | sed '/^DEVNAME=/d; /^$/d; s/^PART_ENTRY_NAME=/PARTLABEL=/; s/^PART_ENTRY_/PART/'
}

# Setting a disk's access would change it under whoever has it: a mount, swap, LVM, or an import in block mode.
is_unclaimed() {
    local record other mounted
    for record in "$IMPORTS"/*; do
        read -r other _ <"$record"
        [[ $other != "$disk" ]] || return 1
    done
    mounted=$(lsblk -nro MOUNTPOINT "$disk") && [[ $mounted != *[![:space:]]* ]] && ! is_held_by_kernel
}

# Sets `source`, `type` and `options`.
choose_filesystem() {
    local part facts candidates=("${parts[@]:1}") found=() others='' no_replay=''
    ((${#candidates[@]})) || candidates=("$disk")
    for part in "${candidates[@]}"; do
        facts=$(blkid -p -o export -s TYPE -s USAGE "$part") || true
        [[ $facts =~ TYPE=([[:graph:]]+) ]] || continue
        if [[ $facts == *USAGE=filesystem* ]]; then
            found+=("$part") source=$part type=${BASH_REMATCH[1]}
        else
            others+=" ${BASH_REMATCH[1]}"
        fi
    done
    ((${#found[@]})) || refuse "it has no filesystem${others:+ (only$others)}, and an imported disk is never formatted"
    ((${#found[@]} == 1)) || refuse "${#found[@]} of its partitions have a filesystem; import it in block mode"
    options=nosuid,nodev
    # Only types that are known to leave a read-only disk alone, and to tell two clones apart.
    case $type in
    ext3 | ext4) no_replay=,noload ;;
    xfs) no_replay=,norecovery options+=,nouuid ;;
    ext2 | vfat | exfat | iso9660 | squashfs | erofs) ;;
    *) refuse "its filesystem is $type, which nodes don't mount; import it in block mode" ;;
    esac
    [[ $access == rw ]] || options+=$no_replay
}

# Nothing may be hidden or replaced. Sets `existing` to the deepest directory that is there already.
clear_path() {
    if [[ -L $path && $(readlink "$path") == "$LINKS"/* ]]; then rm "$path"; fi
    if [[ -L $path || -e $path ]]; then
        [[ ! -L $path && -d $path ]] || refuse "$path exists, and is not a directory"
        [[ -z $(ls -A "$path") ]] || refuse "$path is a directory that is not empty"
        ! mountpoint -q "$path" || refuse "something else is mounted on $path"
    fi
    existing=$path
    while [[ $existing && ! -d $existing ]]; do existing=${existing%/*}; done
    existing+=/
}

place_mount() {
    # With --rw, and not with -o rw, mount fails where it would have settled for read-only.
    mkdir -p "$path" && flock "$IMPORTS" mount "--${access/ro/read-only}" -t "$type" -o "$options" "$source" "$path"
}

place_block() {
    [[ ! -d $path ]] || rmdir "$path" || return
    mkdir -p "$LINKS" "${path%/*}/" && ln -sfn "$disk" "$LINKS/$name" && ln -sT "$LINKS/$name" "$path"
}

# True if the daemon must not detach this disk. Once that is false, the disk is forgotten.
is_listed() {
    local name=$1 disk source mode path existing serial
    read_record || return
    is_at_path || is_in_use || ! forget_import
}

# True if the disk is now free. One that is busy stays as it is, and the daemon asks again.
unmount_import() {
    local name=$1 disk source mode path existing serial
    read_record || return
    if is_at_path; then
        if [[ $mode == mount ]]; then
            sync -f "$path" || true
            umount "$path" || return
        else
            ! is_in_use || return
            sync "$disk" || true
            rm -f "$LINKS/$name"
        fi
    fi
    ! is_listed "$name"
}

read_record() {
    [[ -e $IMPORTS/$name ]] && read -r disk source mode path existing serial <"$IMPORTS/$name"
}

is_at_path() {
    local sources
    if [[ $mode == mount ]]; then
        sources=$(findmnt -rno SOURCE --mountpoint "$path") && [[ ${sources##*$'\n'} == "$source" ]]
    else
        is_attached && [[ $path -ef $disk ]]
    fi
}

# If someone took the volume away, its device may be another's by now.
is_attached() {
    find_serial "$disk"
    [[ -b $disk && ${SERIAL[$disk]} == "$serial" ]]
}

# By anything at all: a bind mount, a container, a lazy unmount, LVM, swap, a loop device or a process.
is_in_use() {
    local parts numbers
    is_attached || return
    find_parts "$disk"
    is_held_by_kernel && return
    grep -qswF "${parts[@]/#/-e}" /proc/swaps /proc/[0-9]*/{mountinfo,maps} /sys/block/*/loop/backing_file && return
    # By number, as a container has device files of its own.
    numbers=$(find /proc/[0-9]*/fd -lname '/dev/*' -exec stat -Lc '%F %t:%T' {} + 2>/dev/null) || true
    grep -qxFf <(stat -c '%F %t:%T' "${parts[@]}") <<<"$numbers"
}

# Takes away the link and the directories that were made for it, so that they stand in no other disk's way.
forget_import() {
    if [[ -L $path && $(readlink "$path") == "$LINKS/$name" ]]; then rm -f "$path"; fi
    while [[ $path == "$existing"?* ]]; do
        [[ ! -d $path ]] || rmdir "$path" 2>/dev/null || break
        path=${path%/*}
    done
    rm -f "$LINKS/$name" "$IMPORTS/$name"
}
