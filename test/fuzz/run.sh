#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Fuzzes the parsers. MEMMON_FUZZ_RUNS lengthens the run.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
cd "$scratch" || exit
mkdir settings maps
printf 'memhooks, uffd,import\0disabled\0on\0patch\0stderr' >settings/seed
split -l 1 /proc/self/maps maps/
echo -n '1-2 rw-s 0 00:01 0 /SYSV00000000 (deleted)' >maps/segment

# fuzz NAME SOURCE
fuzz() {
	clang -g -O1 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-I "$MEMMON_SOURCE/monitor" -I "$MEMMON_SOURCE/monitor/base/arch/generic" \
		"$MEMMON_SOURCE/test/fuzz/$1.c" "$MEMMON_SOURCE/monitor/$2" \
		-o "$1.fuzzer"
	"./$1.fuzzer" -runs="${MEMMON_FUZZ_RUNS:-100000}" -max_len=200 "$1"
}

if command -v clang >/dev/null; then
	check 'fuzz settings' fuzz settings base/settings.c
	check 'fuzz maps' fuzz maps vma/parse.c
else
	skip fuzzers 'no clang here'
fi
