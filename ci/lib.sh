# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the scripts in this folder share.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
PATH=$PATH:/usr/sbin:/sbin

# The variables below are for the scripts that read this file.
# shellcheck disable=SC2034
build_packages=(gcc libc6-dev meson ninja-build pkg-config libfabric-dev libzydis-dev
	libibverbs-dev librdmacm-dev libnl-3-dev libjansson-dev)
# shellcheck disable=SC2034
guest_packages=(qemu-system-x86 busybox-static kmod cpio xz-utils iproute2 ibverbs-providers)
# shellcheck disable=SC2034
mpi_packages=(libopenmpi-dev openmpi-bin)

say() {
	echo "== $*" >&2
}

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '3,/^[^#]/s/^# \?//p' "$0"
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this step needs root or sudo: $*"
	fi
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output status=0
	output=$("$@" 2>&1) || status=$?
	((status == 0)) || echo "$output" >&2
	return $status
}

# Installs those of the named Debian packages that are missing.
need_packages() {
	local package missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "not a Debian system; assuming the equivalents of: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	quietly as_root apt-get update
	quietly as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
}

# build FOLDER [MESON OPTION...] [-- TARGET...]
build() {
	local folder=$1 options=()
	say "building in ${folder#"$root"/}"
	if [[ -e $folder/build.ninja ]]; then
		options=(--reconfigure)
		# meson remembers what it did not find, also after a package has brought it.
		[[ ! /var/lib/dpkg/status -nt $folder/build.ninja ]] || options=(--wipe)
	fi
	while shift && (($#)) && [[ $1 != -- ]]; do
		options+=("$1")
	done
	quietly meson setup "${options[@]}" "$folder" "$root"
	quietly ninja -C "$folder" "${@:2}"
}

# Sums up files of TAP. Fails if a test did.
tally() {
	awk '/^ok.* # SKIP/ { skipped++; next } /^ok/ { passed++ } /^not ok/ { failed++ }
		END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' "$@"
}
