#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Programs under Valgrind and the sanitizers work with an ordinary build of the plugin.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
built=$MEMMON_BUILD/test/tools

if command -v valgrind >/dev/null; then
	# Valgrind bypasses libc and has no userfaultfd, so by default nothing is cached.
	memcheck=(env 'FI_MEMMON_SOURCES=memhooks,import' valgrind -q --error-exitcode=9 --freelist-vol=0
		--freelist-big-blocks=0)
	suite memcheck "${memcheck[@]}" "$built/program"
	suite memcheck "${memcheck[@]}" "$MEMMON_BUILD/test/hooks/releases" '*/munmap*' \
		'*/'{mmap-fixed,mremap-away,madvise-dontneed,shmdt,syscall-munmap} '!*-huge'
else
	skip memcheck 'no Valgrind here'
fi

for compiler in gcc clang; do
	for sanitizer in address thread; do
		name="$compiler -fsanitize=$sanitizer"
		# Only the test itself needs instrumenting: the sanitizer's runtime is what gets in the way.
		if $name -D_GNU_SOURCE -rdynamic -o "$scratch/program" "$MEMMON_SOURCE/test/tools/program.c" \
			-I"$MEMMON_SOURCE"/{test/lib,prov/tool/check,monitor,monitor/base/arch/generic} \
			-Wl,--whole-archive "$MEMMON_BUILD"/test/{libcases,libstandin}.a \
			-Wl,--no-whole-archive -lfabric -ldl -pthread 2>"$scratch/errors"; then
			ASAN_OPTIONS=quarantine_size_mb=0 TSAN_OPTIONS=atexit_sleep_ms=0 \
				suite "$name" "$scratch/program"
		elif echo 'int main(void) { return 0; }' | $name -x c -o "$scratch/program" - 2>/dev/null; then
			check "$name" bash -c "cat '$scratch/errors'; false"
		else
			skip "$name" 'not installed'
		fi
	done
done
