# shellcheck shell=bash
# Decides which disks are scratch. Nothing in this file writes to one.
declare -A BYTES KIND SLOT CONTENT

# Our LVM labels carry this in their UUIDs, so a disk is known for ours from the very first write to it.
choose_mark() {
    MARK=$(sha256sum <<<"$1")
    MARK=${MARK:0:20}
}

# Fills ALL_DISKS, and for each its BYTES, KIND (storage or volume), SLOT and CONTENT (blank, ours or data).
survey_disks() {
    local path disk model sectors
    ALL_DISKS=()
    for path in /sys/block/{nvme,xvd,vd,sd}*; do
        disk=/dev/${path##*/} model=
        read -r sectors <"$path/size" || continue
        [[ -b $disk && $sectors != 0 ]] || continue
        [[ ! -r $path/device/model ]] || read -r model <"$path/device/model"
        # A disk that can't be read just now counts as not there yet: it may hold part of scratch.
        find_content "$disk" || continue
        ALL_DISKS+=("$disk")
        BYTES[$disk]=$((sectors * 512))
        KIND[$disk]=volume
        [[ $model != *'NVMe Instance Storage'* ]] || KIND[$disk]=storage
        find_slot "$disk" "$model"
    done
}

# A slot is the end of a mapping name: f for /dev/sdf and /dev/xvdf. It is empty where the image can't tell.
find_slot() {
    local link name=
    for link in /dev/xvd* /dev/sd*; do
        # A /dev/sd* that is no link was named by the kernel, in order of arrival.
        if [[ $link -ef $1 && (-L $link || $link == /dev/xvd*) ]]; then name=$link; fi
    done
    if [[ -z $name && $2 == 'Amazon Elastic Block Store' ]] && have nvme; then
        name=$(nvme id-ctrl --raw-binary "$1" | dd bs=32 skip=96 count=1 status=none | tr -d '\0 ') || true
    fi
    SLOT[$1]=
    if [[ $name =~ ^(/dev/)?(sd|xvd)([a-z]+)[0-9]*$ ]]; then SLOT[$1]=${BASH_REMATCH[3]}; fi
}

# Blank means no known signature, not zeros: a new encrypted volume may read as noise.
find_content() {
    local signatures partitions=(/sys/block/"${1##*/}"/*/partition) users=(/sys/block/"${1##*/}"/holders/*)
    CONTENT[$1]=data
    ((${#partitions[@]} == 0)) || return 0
    signatures=$(wipefs --no-act --noheadings --output UUID,TYPE "$1") || return 1
    if [[ ${signatures//-/} == "$MARK"*LVM2_member ]]; then
        CONTENT[$1]=ours
    elif [[ -z $signatures && ${#users[@]} == 0 ]]; then
        CONTENT[$1]=blank
    fi
}

# Fills DISKS with all that the settings list, or fails.
wait_for_disks() {
    local deadline=$((SECONDS + DISK_WAIT_SECONDS))
    while true; do
        settle
        survey_disks
        DISKS=() MISSING=
        pick_storage
        pick_volumes
        [[ $MISSING ]] || return 0
        ((SECONDS < deadline)) || fail "not found within $DISK_WAIT_SECONDS s: ${MISSING#, }"
        sleep 1
    done
}

pick_storage() {
    local disk slot
    if ((NVME_STORAGE_COUNT)); then
        for disk in "${ALL_DISKS[@]}"; do
            [[ ${KIND[$disk]} != storage ]] || DISKS+=("$disk")
        done
        ((${#DISKS[@]} >= NVME_STORAGE_COUNT)) ||
            MISSING+=", $((NVME_STORAGE_COUNT - ${#DISKS[@]})) of $NVME_STORAGE_COUNT instance storage disks"
    fi
    for slot in "${STORAGE_SLOTS[@]}"; do
        if disk=$(disk_in_slot "$slot"); then
            DISKS+=("$disk")
            KIND[$disk]=storage
        else
            MISSING+=", instance storage /dev/sd$slot"
        fi
    done
}

disk_in_slot() {
    local disk
    for disk in "${ALL_DISKS[@]}"; do
        if [[ ${SLOT[$disk]} == "$1" ]]; then echo "$disk" && return; fi
    done
    return 1
}

pick_volumes() {
    local index disk name bytes
    local -A unnamed=()
    for index in "${!VOLUME_SLOTS[@]}"; do
        name=/dev/sd${VOLUME_SLOTS[index]} bytes=${VOLUME_BYTES[index]}
        if ! disk=$(disk_in_slot "${VOLUME_SLOTS[index]}"); then
            unnamed[$bytes]+=" $name"
        elif [[ ${CONTENT[$disk]} == ours || (${CONTENT[$disk]} == blank && ${BYTES[$disk]} == "$bytes") ]]; then
            DISKS+=("$disk")
        else
            fail "$name ($disk) is not a blank volume of $((bytes >> 30)) GiB, so it was left alone"
        fi
    done
    for bytes in "${!unnamed[@]}"; do
        pick_by_size "$bytes" "${unnamed[$bytes]# }"
    done
}

# pick_by_size BYTES NAMES: the volumes that no mapping name points to.
pick_by_size() {
    local disk names found=() blank=()
    read -ra names <<<"$2"
    for disk in "${ALL_DISKS[@]}"; do
        [[ ${KIND[$disk]} == volume && -z ${SLOT[$disk]} && ${BYTES[$disk]} == "$1" ]] || continue
        case ${CONTENT[$disk]} in
        ours) found+=("$disk") ;;
        blank) blank+=("$disk") ;;
        esac
    done
    ((${#found[@]} >= ${#names[@]})) || found+=("${blank[@]}")
    ((${#found[@]} <= ${#names[@]})) ||
        fail "cannot tell which of ${found[*]} is $2: all have $(($1 >> 30)) GiB, and the image shows no mapping names"
    ((${#found[@]} == ${#names[@]})) || MISSING+=", $((${#names[@]} - ${#found[@]})) of the volumes $2 (blank, $(($1 >> 30)) GiB)"
    DISKS+=("${found[@]}")
}
