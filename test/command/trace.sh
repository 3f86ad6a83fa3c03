#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon run --trace", on the stand-in for libibverbs.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

if [[ ! -x $programs/plant-standin ]]; then
	skip 'the verbs trace' 'built without libibverbs, or with one too old for the test'
	exit
fi
export FI_PROVIDER_PATH=/nowhere
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}verify_asan_link_order=0

lifetimes_are_in_order() {
	ends 0 fi_memmon run --trace trace plant-standin
	holds trace 'map(.time) == (map(.time) | sort) and (map(.event | select(startswith("ibv_"))[4:])
		== ["open_device", "alloc_pd", "create_cq", "create_qp", "reg_mr", "dereg_mr", "reg_mr",
		"reg_mr_iova2", "dereg_mr", "dereg_mr", "destroy_qp", "destroy_cq", "dealloc_pd",
		"close_device"])'
}

no_event_is_lost() {
	ends 0 fi_memmon run -j -t trace plant-standin flood 25000
	holds err '.[0].trace | .lost == 0 and .written'
	(($(grep -c '"release"' trace) > 25000))
}

full_disk() {
	ends 0 fi_memmon run -t /dev/full plant-standin flood 20000
	[[ $(grep -c 'cannot write /dev/full: No space left' err) == 1 ]]
	grep 'not all written' err
}

stopped_reader() {
	fi_memmon run -j -t trace plant-standin stop 20000 >progress 2>err &
	await grep -qs flooded progress
	kill -CONT $!
	wait $!
	holds trace "map(select(.event == \"lost\").count) | add == $(jq .trace.lost err) and add > 0"
}

all_clear_needs_evidence() {
	local clear='no pages were released under a live registration'
	FI_MEMMON_FILES=auto ends 0 fi_memmon run -t trace plant-standin sound
	grep "$clear" err
	FI_MEMMON_SOURCES=off ends 0 fi_memmon run -t trace plant-standin
	grep 'CANNOT TELL' err
	grep -E '^not seen +memhooks did not run' err
	FI_MEMMON_SOURCES=memhooks ends 0 fi_memmon run -j -t trace plant-standin sound
	holds err '.[0].trace.gaps | keys == ["no_userfaultfd"]'
	FI_MEMMON_FILES=auto ends 0 fi_memmon run -j -o summary -t trace plant-standin file
	holds summary '.[0].trace.gaps | keys == ["files"]'
	ends 0 fi_memmon run -j -t trace plant-standin alias
	holds err '.[0].trace.gaps | keys == ["files", "shared"]'
	ends 0 fi_memmon run -j -t trace plant-standin flush
	holds err '.[0].trace.gaps | keys == ["flushed"]'
	ends 0 fi_memmon run -j -t trace plant-standin unreadable
	holds err '.[0].trace.gaps | keys == ["flushed"]'
	ends 0 fi_memmon run -j -t trace true
	holds err '.[0].trace.gaps | keys == ["no_registration"]'
}

offsets_lead_to_the_caller() {
	local library offset
	ends 0 fi_memmon run -t trace "$1"
	read -r library offset < <(jq -r 'select(.event == "ibv_open_device") | "\(.library) \(.offset)"' trace)
	addr2line -fe "$library" "$offset" | grep -x main
}

loaded_only_for_a_trace() {
	ends 1 fi_memmon run grep memmon-trace /proc/self/maps
}

if fi_memmon check -j munmap | jq -e '.sources | .memhooks.running and .userfaultfd.running' >/dev/null; then
	check 'the planted registrations are named' names_the_planted plant-standin
	check 'an all-clear needs evidence' all_clear_needs_evidence
	check 'more events than the ring holds are all written' no_event_is_lost
	check 'a stopped reader does not stop the program, and the loss is told' stopped_reader
else
	skip 'the releases in a trace' 'the tests need both memhooks and userfaultfd'
fi
check 'lifetimes are in time order' lifetimes_are_in_order
check 'offsets lead to the caller' offsets_lead_to_the_caller plant-standin
check 'also in a program that is not PIE' offsets_lead_to_the_caller plant-no-pie
check 'a full disk does not harm the program' full_disk
check 'an unwritable file' refused 2 'cannot write /no/such/file' run -t /no/such/file true
check 'the wrappers are loaded only for a trace' loaded_only_for_a_trace
