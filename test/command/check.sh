#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon check" without a device.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

# No device can then be used, even where there is one.
export FI_PROVIDER=tcp

tests_the_sources() {
	fi_memmon check --json munmap 'file-*' inline-munmap >result || true
	holds result '.[0] | .in_charge and .loaded_by_default and (.rdma | not)
		and .trials.munmap.memmon == "seen" and .trials["file-punch"].memmon == "uncached"
		and (.trials | length) == 4
		and (.trials["inline-munmap"]["memhooks alone"] == "stale"
			or (.sources.memhooks.running | not))'
}

prints_a_table() {
	env -u FI_PROVIDER_PATH fi_memmon check --stock munmap >out 2>err || true
	grep 'without a device' err
	grep -E '^libfabric +[0-9]+\.[0-9]+' out
	grep -E '^locked memory +([0-9]+ KiB|unlimited)' out
	grep 'only memmon.s sources were tested' out
	grep -E '^munmap +seen ' out
}

finds_a_gap() {
	FI_MEMMON_SOURCES=userfaultfd ends 1 fi_memmon check shmat-remap
	grep 'to enable: unset FI_MEMMON_SOURCES' out
	grep -E '^Finding: (memmon: stale .* shmat-remap|neither memhooks nor userfaultfd)' out
}

not_in_charge() {
	ends 1 env "$1" fi_memmon check -j munmap
	holds out ".[0] | (.in_charge | not) and (.findings[0] | contains(\"${1%=*}\"))"
}

# Under another prefix than the configured one, where only the relative paths hold.
works_when_moved() {
	DESTDIR=$PWD/moved meson install -C "$MEMMON_BUILD" --no-rebuild --quiet
	PATH=$(dirname "$(find "$PWD/moved" -name fi_memmon -type f)"):$PATH
	unset FI_PROVIDER_PATH
	fi_memmon check -j munmap >result || true
	holds result ".[0] | .in_charge and (.plugin_folder | startswith(\"$(pwd -P)/moved\"))"
	ends 0 fi_memmon run -j subject open use file
	holds err ".[0].total | $counted"
	find moved -name libmemmon-fi.so -delete
	refused 2 'cannot find' run true
}

also 'tests the sources alone' tests_the_sources
also 'prints a table' prints_a_table
also 'a release that the chosen sources miss is a finding' finds_a_gap
also 'finds the cache switched off' not_in_charge FI_MR_CACHE_MAX_COUNT=0
also 'finds memmon switched off' not_in_charge FI_MEMMON_SOURCES=off
also 'an installation works when moved' works_when_moved
finish
