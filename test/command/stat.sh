#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon stat", but for the regions of a real device.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

# start COMMAND...: runs it up to its first "wait" step. "resume" lets it go on.
start() {
	coproc "$@"
	pid=$COPROC_PID
	exec {from}<&"${COPROC[0]}" {to}>&"${COPROC[1]}"
	read -r -u "$from"
}

resume() {
	echo >&"$to"
}

follows_a_process() {
	start subject open use file wait use wait
	ends 0 fi_memmon stat --json "$pid"
	holds out ".[0].processes | length == 1 and (.[0] | .pid == $pid and $counted)"
	resume && read -r -u "$from"
	# Its status depends on what else runs here.
	fi_memmon stat >out || true
	grep -E "^ *$pid +- [a-z-]+ +subject +14 +3 +2 +1 " out
	ends 0 fi_memmon stat -j -i 0.01 -c 3 "$pid"
	holds out 'map(.total.hits) == [14, 14, 14]'
}

interval_ends_with_the_process() {
	start subject open use wait
	fi_memmon stat -i 0.01 "$pid" >samples 2>err &
	await test -s samples
	resume
	wait $!
	grep "pid $pid has ended" err
	[[ $(grep -c PID samples) == 1 ]]
}

sees_into_a_run() {
	start fi_memmon run sh -c 'subject open use use; exec subject open use file wait'
	refused 1 'has no statistics' stat "$pid"
	ends 0 fi_memmon stat -j "$(pgrep -P "$pid")"
	holds out ".[0].total | $counted"
}

crash_leaves_nothing() {
	start subject open use wait
	# All that it has open beyond its streams is nameless.
	find "/proc/$pid/fd" -lname '/*' -printf '%l\n' >opened
	grep -x '/memfd:memmon-stats (deleted)' opened
	kill -KILL "$pid"
	wait "$pid" || true
	refused 2 'no such process' stat "$pid"
}

says_why_unused() {
	FI_MR_CACHE_MAX_COUNT=0 start subject open use wait
	ends 0 fi_memmon stat "$pid"
	grep 'not used .*MAX_COUNT=0' out
}

unprotected_fails() {
	FI_MEMMON_SOURCES=userfaultfd start subject open use wait
	ends 1 fi_memmon stat "$pid"
	grep '^memmon: NOT PROTECTED' out
}

grown_statistics() {
	start subject open use wait
	truncate -s 1T "$(find "/proc/$pid/fd" -lname '/memfd:memmon-stats*')"
	capped refused 2 'past the limit of 65536 records' stat "$pid"
	capped ends 1 fi_memmon stat
	grep "pid $pid: .*past the limit" err
}

metrics() {
	cp "$programs/subject" "$odd_name"
	SLURM_JOB_ID='7\"} 1' start "./$odd_name" open use file wait
	ends 0 fi_memmon stat --prometheus "$pid"
	local labels="pid=\"$pid\","$'program="a?[2J\\"\\n\xef\xbf\xbdz",job_id="7\\\\\\"} 1",rank="none"'
	grep -Fx "memmon_hits_total{$labels} 7" out
	grep -Fx "memmon_declines_total{$labels,reason=\"file_backed\"} 1" out
	grep -Fx 'memmon_processes{state="protected"} 1' out
	"$@" <out
	follow metrics
	grep -F "{pid=\"$pid\"" memmon.prom
	"$@" <memmon.prom
}

another_version() {
	local record at
	start subject open use wait
	record=$(find "/proc/$pid/fd" -lname '/memfd:memmon-stats*')
	at=$(grep -abom1 'memmon [0-9]' "$record")
	printf x | dd of="$record" bs=1 seek=$((${at%%:*} + 7)) conv=notrunc
	refused 1 'has another version' stat "$pid"
}

foreign_process() {
	start subject open use wait
	# By descriptor, since the other user may not be able to enter the build folder.
	ends 2 setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/9 stat "$pid" \
		9<"$MEMMON_BUILD/prov/fi_memmon"
	grep 'you may not inspect it' err
}

also 'follows a live process' follows_a_process
also 'an interval ends with the process' interval_ends_with_the_process
also 'sees a process under fi_memmon run' sees_into_a_run
also 'a crash leaves no file, and a clear message' crash_leaves_nothing
also 'says why memmon is unused' says_why_unused
also 'an unprotected process is a finding' unprotected_fails
also 'statistics that were grown to 1 TiB' grown_statistics
also 'metrics, with odd names' metrics true
if command -v promtool >/dev/null; then
	also 'promtool accepts them' metrics promtool check metrics
else
	skip 'promtool accepts them' 'no promtool here'
fi
also 'a process with another version of memmon' another_version
also 'a process without memmon' refused 1 'has not loaded memmon' stat $$
if ((EUID != 0)); then
	skip "another user's process" 'only root can become another user'
elif [[ $sanitizers != none ]]; then
	skip "another user's process" "a sanitizer's runtime cannot read /proc after a change of user"
else
	also "another user's process" foreign_process
fi
finish
