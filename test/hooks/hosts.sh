#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs the cases of hosts.c, each in the surroundings that it needs.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
hosts=$MEMMON_BUILD/test/hooks/hosts

cat >"$scratch/gdb" <<-'EOF'
	set follow-fork-mode child
	set breakpoint pending on
	break main
	run
	break munmap if 0
	continue
	delete
	signal 0
EOF

# The runner outlives the debugger, and the pipe stays open until it has printed its result.
debugged() {
	gdb -nx -batch -x "$scratch/gdb" --args "$@" 2>&1 | grep -E '^(ok |not ok |# |1\.\.)'
}

for name in breakpoint_with_userfaultfd breakpoint_with_hooks_alone; do
	if gdb -nx -batch -ex run true 2>&1 | grep -q 'exited normally'; then
		suite gdb debugged "$hosts" hosts/$name
	else
		skip "gdb: hosts/$name" 'no working gdb here'
	fi
done

for name in upgraded_libc upgraded_libc_under_ucx; do
	rm -f "$scratch/libc.so.6"
	cp "$(ldd "$hosts" | awk '$1 == "libc.so.6" { print $3 }')" "$scratch/libc.so.6"
	# The new file has the same headers and other code, and still runs the shell.
	LC_ALL=C sed 's/\xb8\x0b\x00\x00\x00\x0f\x05/\x6a\x0b\x58\x90\x90\x0f\x05/' \
		"$scratch/libc.so.6" >"$scratch/new"
	suite 'a copy of libc' env LD_LIBRARY_PATH="$scratch" \
		MEMMON_UPGRADE="mv $scratch/new $scratch/libc.so.6" "$hosts" hosts/$name
done
