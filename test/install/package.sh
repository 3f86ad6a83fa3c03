#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The packages accept only a libfabric that memmon works with.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
cd "$scratch" || exit

# accepts VERSION: whether dpkg takes that libfabric1 for the one that the package depends on.
accepts() {
	printf 'Package: libfabric1\nStatus: install ok installed\nArchitecture: %s\nVersion: %s\n' \
		"$(dpkg --print-architecture)" "$1" >status
	dpkg-checkbuilddeps --admindir=. -I -d "$(grep -o 'libfabric1[^,]*' depends)" control
}

deb_refuses_old_versions() {
	local package
	package=$("$MEMMON_SOURCE/ci/package" .)
	dpkg-deb --contents "$package" | grep 'psm3.*fi.so -> libmemmon-fi.so$'
	dpkg-deb --field "$package" Depends >depends
	printf 'Source: test\n\nPackage: test\nArchitecture: any\n' >control
	accepts "$(pkg-config --modversion libfabric)"
	accepts 2.6.0-1
	if accepts 1.11.0-2 || accepts 1.13.2-1; then false; fi
}

spec_asks_what_the_build_asks() {
	local oldest
	oldest=$(sed -n "s/.*dependency('libfabric', version: '>=\([0-9.]*\)'.*/\1/p" "$MEMMON_SOURCE/meson.build")
	grep -E "^Requires: +libfabric[^ ]* >= $oldest$" "$MEMMON_SOURCE/ci/memmon.spec"
}

check 'the Debian package refuses libfabric before 1.14' deb_refuses_old_versions
check 'the RPM requires the oldest libfabric that the build accepts' spec_asks_what_the_build_asks
