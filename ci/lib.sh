# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the scripts in this folder share.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
PATH=$PATH:/usr/sbin:/sbin
# shellcheck disable=SC2034
downloads=${XDG_CACHE_HOME:-$HOME/.cache}/memmon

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

# Prints the sources.list lines for a Debian release, at the mirrors that this machine uses.
debian_sources() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' | sort -u |
		awk -v release="$1" '$2 == "bookworm" { print "deb", $1, release, "main" }
			$2 == release "-security" { print "deb", $1, $2, "main" }'
}

# use_debian FOLDER RELEASE ARCHITECTURE: sets "apt" to the options with which apt-get and apt-cache
# see that release and no installed package. All their files, downloads too, stay in the folder.
use_debian() {
	mkdir -p "$1/lists/partial" "$1/archives/partial"
	[[ $(debian_sources "$2") ]] || quietly as_root apt-get update
	debian_sources "$2" >"$1/sources.list"
	[[ -s $1/sources.list ]] || die "apt knows no mirror of Debian 12, and so none of $2"
	apt=(-o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State=$1" -o Dir::State::status=/dev/null -o "Dir::Cache=$1"
		-o "APT::Architecture=$3" -o "APT::Architectures=$3" -o Acquire::Languages=none
		-o APT::Sandbox::User=root -o Debug::NoLocking=true)
	quietly apt-get "${apt[@]}" --error-on=any update || die "apt cannot list Debian's $2 for $3"
}

# unpack_debian FOLDER RELEASE ARCHITECTURE PACKAGE...: unpacks the packages and all that they
# depend on into a new folder. Nothing is installed, and no package's script runs.
unpack_debian() (
	folder=$1
	work=$(mktemp -d "$folder.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	use_debian "$work" "$2" "$3"
	quietly apt-get "${apt[@]}" install -y --download-only --no-install-recommends "${@:4}" ||
		die "apt cannot download ${*:4}"
	for package in "$work"/archives/*.deb; do
		dpkg-deb -x "$package" "$work/root" || exit
	done
	rm -rf "$folder"
	mv "$work/root" "$folder"
)

# unpack_package FOLDER PACKAGE: the same for one package of this system, without what it depends on.
unpack_package() (
	mkdir -p "${1%/*}"
	work=$(mktemp -d "$1.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	use_debian "$work" bookworm "$(dpkg --print-architecture)"
	cd "$work" || exit
	quietly apt-get "${apt[@]}" download "$2" || die "apt cannot download $2"
	dpkg-deb -x ./*.deb root && mv root "$1"
)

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
