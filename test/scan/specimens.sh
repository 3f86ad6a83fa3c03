#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# For each named CPU, scans its specimens as several kinds of file, and then fuzzes the scan with
# those files as seeds for MEMMON_FUZZ_SECONDS (default 2).
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
here=$MEMMON_SOURCE/test/scan

# assemble FILE FLAG...
assemble() {
	"${tools}gcc" -nostdlib -Wl,-z,max-page-size=4096 "${@:2}" "$here/$cpu.S" -o "$1"
}

# What the specimens' labels in FILE promise.
expected() {
	"${tools}nm" "$1" | sed -n -E 's/^0*(\w+) t is\.(\w+)\..*/\1 \2/p' | sed 's/unknown/-1/' | sort
}

found() {
	"$MEMMON_BUILD/test/scan/print-sites-$cpu" "$1" >"$scratch/sites"
	grep -q '^end 0 ' "$scratch/sites"
	awk '$1 == "site" { print $2, $3 }' "$scratch/sites" | sort
}

# finds_exactly NAME FLAG...
finds_exactly() {
	assemble "$scratch/$1" "${@:2}"
	found "$scratch/$1" >"$scratch/found"
	expected "$scratch/$1" | diff - "$scratch/found"
	[[ -s $scratch/found ]]
}

without_section_headers() {
	local file=$scratch/$cpu/headless
	cp "$scratch/$cpu/library" "$file"
	# e_shnum
	printf '\0\0' | dd of="$file" bs=1 seek=60 conv=notrunc status=none
	found "$file" | diff <(expected "$scratch/$cpu/library") -
}

# Without functions' extents the scan may know less, but it misses no call.
without_unwind_table() {
	local file=$scratch/$cpu/bare
	assemble "$file" -shared -Wl,--no-eh-frame-hdr
	found "$file" >"$scratch/found"
	expected "$file" >"$scratch/expected"
	comm -23 "$scratch/expected" "$scratch/found" | sed 's/ .*/ -1/' | sort -u |
		comm -23 - "$scratch/found" | diff /dev/null -
}

fuzz() {
	local monitor=$MEMMON_SOURCE/monitor libraries=()
	[[ $cpu != x86_64 ]] || libraries=(-lZydis)
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GNU_SOURCE \
		-Dsyscall=fake_syscall -I "$monitor" -I "$monitor/base/arch/generic" "$here/fuzz.c" \
		"$monitor"/patch/{callers,elf,graph,scan}.c "$monitor/patch/arch/$cpu"/{decode,scan}.c \
		"${libraries[@]}" -o "$scratch/fuzzer"
	printf '%s\n' '"\x0f\x05"' '"\xb8\x0b\x00\x00\x00"' '"\x01\x00\x00\xd4"' >"$scratch/words"
	"$scratch/fuzzer" -max_total_time="${MEMMON_FUZZ_SECONDS:-2}" -timeout=20 \
		-dict="$scratch/words" -artifact_prefix="$MEMMON_BUILD/test/scan/" -verbosity=0 \
		-print_final_stats=1 "$scratch/$cpu" 2>&1 | tee "$scratch/fuzz.log"
}

for cpu; do
	tools=$cpu-linux-gnu-
	[[ $cpu != "$(uname -m)" ]] || tools=
	if ! command -v "${tools}gcc" >/dev/null; then
		skip "$cpu" "needs ${tools}gcc"
		continue
	fi
	mkdir "$scratch/$cpu"
	check "$cpu: a library" finds_exactly "$cpu/library" -shared -Wl,--eh-frame-hdr
	check "$cpu: a static program" finds_exactly "$cpu/program" -static -Wl,--eh-frame-hdr
	check "$cpu: no section headers" without_section_headers
	check "$cpu: no unwind table" without_unwind_table
	check "$cpu: many calls" finds_exactly many -DMANY -shared -Wl,--eh-frame-hdr
	check "$cpu: many calls, no unwind table" finds_exactly many -DMANY -shared \
		-Wl,--no-eh-frame-hdr
	if command -v clang >/dev/null; then
		check "$cpu: fuzzing" fuzz
		sed -n 's/^stat::number_of_executed_units:/# inputs:/p' "$scratch/fuzz.log"
	else
		skip "$cpu: fuzzing" 'needs clang with libFuzzer'
	fi
done
