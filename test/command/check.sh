#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon check" without a device.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

# No device can then be used, even where there is one.
export FI_PROVIDER=tcp

unset FI_MEMMON_FILES

# Every assertion here needs the hooks.
tests_the_sources() {
	fi_memmon check --json munmap mprotect shmat-remap 'file-*' inline-munmap >result || true
	holds result '.[0] | .in_charge and .loaded_by_default and (.rdma | not)
		and .sources.memhooks.running and (.trials | length) == 6
		and (.trials | del(.["inline-munmap"])
			| all(.memmon == "seen" and .["memmon, bypassing"] == "seen"))
		and .trials.munmap["memhooks alone"] == "seen"
		and .trials["inline-munmap"]["memhooks alone"] == "stale"'
}

tries_both_kinds_of_process() {
	ends 0 fi_memmon check --json munmap inline-munmap
	holds out '.[0] | .process == "plain" and .sources.userfaultfd.running
		and .trials["inline-munmap"].memmon == "seen"'
}

beside_hmm() {
	mkdir -p modules/nvidia_uvm/parameters
	echo N >modules/nvidia_uvm/parameters/uvm_disable_hmm
	ends 0 unshare --mount sh -c 'mount --bind modules /sys/module && fi_memmon check -j munmap'
	holds out '.[0] | (.notes | any(.code == "hmm")) and .trials.munmap.memmon == "seen"
		and .trials.munmap["memmon, bypassing"] == "uncached"
		and (.sources.userfaultfd.advice | contains("uvm_disable_hmm"))'
}

requires_and_accepts() {
	ends 0 env -u FI_PROVIDER_PATH fi_memmon check munmap
	grep -E '^in charge +only under fi_memmon run' out
	grep '^No findings, within the limits noted' out
	ends 1 env -u FI_PROVIDER_PATH fi_memmon check -j --require device,default,memhooks munmap
	holds out '.[0].finding_codes | sort == ["no_device", "not_default"]'
	FI_MR_CACHE_MONITOR=memhooks ends 1 fi_memmon check -j inline-munmap
	holds out '.[0].finding_codes | unique == ["stale_inline"]'
	export FI_MEMMON_SOURCES=memhooks,import
	ends 1 fi_memmon check -j inline-munmap
	holds out '.[0].finding_codes | unique == ["stale_inline"]'
	ends 0 fi_memmon check -j --accept stale_inline inline-munmap
	holds out '.[0] | .findings == [] and .accepted[0].code == "stale_inline"'
	ends 1 fi_memmon check -j -a stale_inline -r userfaultfd inline-munmap
	holds out '.[0].finding_codes == ["no_userfaultfd"]'
}

# broken WORDS COMMAND...: the command leaves a plugin in this folder that cannot be loaded.
broken() {
	"${@:2}"
	LD_LIBRARY_PATH='' FI_PROVIDER_PATH=$PWD ends 1 fi_memmon check -j munmap
	holds out ".[0] | (.loaded_by_default | not) and .finding_codes[0] == \"plugin_broken\"
		and (.findings[0] | contains(\"$1\"))"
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

quick() {
	ends 0 fi_memmon check --quick --json
	holds out '.[0] | .in_charge and .trials == {munmap: {memmon: "seen"}, "inline-munmap": {memmon: "seen"}}'
	FI_MEMMON_SOURCES=off ends 1 fi_memmon check --quick
	FI_MEMMON_FILES=of ends 1 fi_memmon check --quick --json
	holds out '.[0].finding_codes == ["bad_setting"]'
	refused 2 'chooses the trials itself' check --quick munmap
}

not_in_charge() {
	ends 1 env "$1" fi_memmon check -j munmap
	holds out ".[0] | (.in_charge | not) and (.findings[0] | contains(\"${1%=*}\"))
		and .finding_codes[0] == \"$2\""
}

# Under another prefix than the configured one, where only the relative paths hold.
works_when_moved() {
	DESTDIR=$PWD/moved meson install -C "$MEMMON_BUILD" --no-rebuild --quiet
	PATH=$(dirname "$(find "$PWD/moved" -name fi_memmon -type f)"):$PATH
	unset FI_PROVIDER_PATH
	fi_memmon check -j munmap >result || true
	holds result ".[0] | .in_charge and (.plugin_folder | startswith(\"$(pwd -P)/moved\"))"
	FI_MEMMON_FILES=off ends 0 fi_memmon run -j subject open use file
	holds err ".[0].total | $counted"
	find moved -name libmemmon-fi.so -delete
	refused 2 'cannot find' run true
}

also 'tests the sources alone' tests_the_sources
if [[ $sanitizers == none ]]; then
	also 'tries both kinds of process' tries_both_kinds_of_process
	if unshare --mount true 2>/dev/null; then
		also "says that NVIDIA's HMM leaves bypassing processes uncached" beside_hmm
	else
		skip "NVIDIA's HMM" 'no mount namespace here'
	fi
fi
also 'requirements, and accepted findings' requires_and_accepts
also 'names the library that a plugin lacks' \
	broken libmemmon.so.1 cp "$MEMMON_BUILD/prov/libmemmon-fi.so" .
also 'finds a dangling link' broken 'No such file' ln -s /no/such/file libmemmon-fi.so
also 'the quick form' quick
also 'prints a table' prints_a_table
also 'a release that the chosen sources miss is a finding' finds_a_gap
also 'finds the cache switched off' not_in_charge FI_MR_CACHE_MAX_COUNT=0 cache_disabled
also 'finds memmon switched off' not_in_charge FI_MEMMON_SOURCES=off off
also 'an installation works when moved' works_when_moved
finish
