#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Installs memmon, builds the installed examples against that copy, and runs them in the guest.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
cd "$scratch" || exit

installed() {
	dirname "$(find "$scratch/root" -name "$1")"
}

install_and_build() {
	local examples flags
	DESTDIR=$scratch/root meson install --no-rebuild -C "$MEMMON_BUILD"
	examples=$(installed regcache.c)
	flags=$(PKG_CONFIG_SYSROOT_DIR=$scratch/root PKG_CONFIG_PATH=$(installed memmon.pc) \
		PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 \
		pkg-config --cflags --libs memmon)
	# shellcheck disable=SC2086
	cc -Wall -Werror "$examples"/*.c -o examples \
		-Wl,--whole-archive "$MEMMON_BUILD/test/install/libexamples-test.a" -Wl,--no-whole-archive \
		$flags -Wl,-rpath,"$(installed libmemmon.so)" -lfabric -libverbs -ldl -pthread
	echo '#include <memmon.h>
		int main() { memmon *m; return memmon_open(nullptr, &m) || memmon_close(m); }' >user.cc
	# shellcheck disable=SC2086
	c++ -Wall -Wextra -pedantic -Werror user.cc $flags -o user
	LD_LIBRARY_PATH=$(installed libmemmon.so) ./user
}

check 'the examples, and a C++ program, build against an installed copy' install_and_build
FI_PROVIDER_PATH=$(installed libmemmon-fi.so) suite examples "$MEMMON_SOURCE/ci/guest" -c 1 \
	./examples '!*/madvise-guard' '!*/process_madvise'
