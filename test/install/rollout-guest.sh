# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash disable=SC2154
# The part of rollout.sh that runs in the guest. Each case shows right data, or a warning.

# Here "check" tries few releases, since all take a minute. launchers.sh runs the recipes in full.

readme_job() {
	ends 0 bash -e -c "$(readme | grep -v -e ^meson -e '^fi_memmon check')"
	grep '^0 of 20 messages' out
	grep '^memmon: protected. Saw 2 of 2 ranks on 2 hosts' err
	# The receiver's buffers are freed, so its hit rate may stand out. Nothing else may.
	if grep '^differences' err | grep -v 'hit rate'; then false; fi
}

remote_rank_without_memmon() {
	ends 1 fi_memmon run --local --require --shared . --trace trace -- mpirun -n 2 "$programs/reread"
	[[ $(sort out) == $'right\nstale' ]]
	grep '^memmon: NOT VERIFIED. Saw 1 of 2 ranks' err
	grep -E '^no report +rank 1$' err
	grep -E '^not seen +not every rank' err
}

blind_trace() {
	FI_MEMMON_SOURCES=off ends 1 fi_memmon run --require --trace trace -- "$programs/reread"
	[[ $(<out) == stale ]]
	grep '^memmon: NOT PROTECTED' err
	grep 'CANNOT TELL' err
	if grep 'no pages were released' err; then false; fi
}

other_copies() {
	ends 0 fi_memmon run --require --shared . -- mpirun -n 2 "$staged/embedded"
	[[ $(<out) == $'right\nright' ]]
	ends 0 fi_memmon run --require "$staged/stripped"
	[[ $(<out) == right ]]
	# This node has no efa device.
	FI_PROVIDER_PATH=+$staged/libefa-fi.so ends 0 fi_memmon run --require "$programs/reread"
	[[ $(<out) == right ]]
}

not_loaded_by_default() {
	[[ $("$programs/reread") == stale ]]
	ends 1 fi_memmon check --json --require device,default munmap
	holds out '.[0] | .finding_codes == ["not_default"] and .rdma'
}

container() {
	follow container
	mv /opt/memmon /opt/hidden
	FI_PROVIDER_PATH=$PWD/bound "$programs/reread" >result || true
	mv /opt/hidden /opt/memmon
	[[ $(<result) == right ]]
}

site_link() {
	follow link
	[[ $("$programs/reread") == right ]]
}

prolog() {
	FI_MEMMON_SOURCES=memhooks,import follow prolog
	grep '^Accepted: .*\[stale_inline\]' out
}

broken_link() {
	mv /opt/memmon /opt/moved
	ln -sf /opt/moved/lib/libfabric/libmemmon-fi.so "$(pkg-config --variable libdir libfabric)/libfabric"
	ends 1 /opt/moved/bin/fi_memmon check munmap
	grep '^Finding: .*libmemmon.so.1: cannot open shared object file.*\[plugin_broken\]' out
}

card_is_gone() {
	rdma link delete rxe0
	ends 1 /opt/moved/bin/fi_memmon check --json --require device --accept plugin_broken munmap
	holds out '.[0].finding_codes == ["no_device"]'
}

check "the README's job is right on two nodes" readme_job
check 'a remote rank without memmon corrupts data, and is named' remote_rank_without_memmon
check 'a trace without sources gives no all-clear' blind_trace
check 'other copies of libfabric are served' other_copies
check 'check can require loading by default' not_loaded_by_default
check "the manual's container folder works alone" container
check "the manual's link loads memmon into every job" site_link
check "the manual's prolog accepts a chosen gap" prolog
check 'check names the library that a link lacks' broken_link
check 'check can require a device' card_is_gone
