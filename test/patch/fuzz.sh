#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Builds the relocator's fuzzer for each named CPU, and runs it for MEMMON_FUZZ_SECONDS (default 2).
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"

fuzz() {
	local cpu=$1 monitor=$MEMMON_SOURCE/monitor libraries=()
	[[ $cpu != x86_64 ]] || libraries=(-lZydis)
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GNU_SOURCE \
		-I "$monitor" -I "$monitor/base/arch/generic" \
		"$MEMMON_SOURCE/test/patch/fuzz_relocate.c" "$monitor/patch/flow.c" \
		"$monitor/patch/arch/$cpu"/{decode,emit,plan}.c "${libraries[@]}" -o "$scratch/$cpu"
	# System calls, which random bytes would seldom spell.
	printf '%s\n' '"\x0f\x05"' '"\xb8\x0b\x00\x00\x00"' '"\x01\x00\x00\xd4"' >"$scratch/words"
	"$scratch/$cpu" -max_total_time="${MEMMON_FUZZ_SECONDS:-2}" -max_len=160 \
		-dict="$scratch/words" -artifact_prefix="$scratch/" -verbosity=0 -print_final_stats=1 2>&1 |
		tee "$scratch/$cpu.log"
}

for cpu; do
	if echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
		clang -fsanitize=fuzzer -x c - -o "$scratch/empty" 2>/dev/null; then
		check "fuzzing the relocator for $cpu" fuzz "$cpu"
		sed -n 's/^stat::number_of_executed_units:/# inputs:/p' "$scratch/$cpu.log"
	else
		skip "fuzzing the relocator for $cpu" 'needs clang with libFuzzer'
	fi
done
