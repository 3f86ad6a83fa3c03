#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The report at exit, and that a process ends as it would have.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

export IMPORTER=$programs/libimporter.so

# reports STATUS HOW STEP...: the program's handler runs once, and there is one whole report.
reports() {
	rm -f report
	FI_MEMMON_REPORT=report ends "$1" subject handlers open use file "${@:3}"
	[[ $(<out) == 'handler ran' ]]
	holds report "length == 1 and (.[0] | .memmon_report == 1 and .ended == \"$2\" and $counted)"
}

plain_abort() {
	FI_MEMMON_REPORT=stderr ends 134 subject open use file abort
	holds <(grep '^{' err) "length == 1 and (.[0] | .ended == \"abort\" and $counted)"
}

no_handler_unless_asked() {
	[[ $(FI_MEMMON_REPORT=off subject open use show-handler 2>&1) == default ]]
	[[ $(FI_MEMMON_REPORT=/dev/null subject open show-handler) == caught ]]
}

file_names() {
	env -i FI_PROVIDER_PATH="$FI_PROVIDER_PATH" SLURM_JOB_ID=../77 SLURM_PROCID=0 PMI_RANK=5 \
		FI_MEMMON_REPORT='r-%j-%r-%h-%p-%u%20%%' "$programs/subject" open use &
	wait $!
	holds "r-_._77-5-$HOSTNAME-$!-$(id -un) %" ".[0] | .job == \"../77\" and .rank == 5 and .pid == $!"
}

# size_from SIZE VARIABLE=VALUE...
size_from() {
	env "${@:2}" FI_MEMMON_REPORT=stderr subject open 2>report
	holds report ".[0] | .rank == 1 and .size == $1"
}

sizes() {
	size_from 4 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2
	size_from 2 PMIX_RANK=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2
	size_from null PMIX_RANK=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2
	size_from null PMI_RANK=1 PMI_SIZE=1
	size_from 3 PMIX_RANK=1 OMPI_MCA_orte_ess_num_procs=3
}

pinned_memory() {
	(ulimit -S -l 1024 && FI_MEMMON_REPORT=report subject open use use)
	holds report '.[0] | .pinned_limit == 1048576 and .peak_pinned >= 65536 and .peak_pinned <= 131072'
}

debug_log() {
	FI_LOG_LEVEL=debug FI_LOG_PROV=memmon ends 0 subject open use file
	grep 'declined 65536 bytes at .* as file_backed: .*memfd:subject' err
}

log_is_plain() {
	cp "$MEMMON_BUILD/prov/libmemmon-inline.so" $'a\e[2J\xc2\x9bz'
	LD_PRELOAD=$'./a\e[2J\xc2\x9bz' FI_LOG_LEVEL=debug FI_LOG_PROV=memmon ends 0 subject open use
	grep -F 'a?[2J??z' err
	if grep $'\e' err; then false; fi
}

child_reports_for_itself() {
	FI_MEMMON_REPORT=both subject open use fork
	holds both 'map(.hits) == [14, 7] and .[0].pid != .[1].pid'
}

# unwritable PATH WORDS
unwritable() {
	FI_MEMMON_REPORT=$1 ends 3 subject open use exit
	grep "^memmon: FI_MEMMON_REPORT: .*$2" err
}

unread_fifo() {
	mkfifo fifo
	unwritable fifo 'No such device'
}

size_limit() {
	local said status=0
	said=$(ulimit -f 0 && FI_MEMMON_REPORT=limited subject open use exit 2>&1) || status=$?
	[[ $status == 3 && $said == *'File too large'* ]]
}

broken_pipe() {
	local status=0
	# The reader is gone before the subject is let go on.
	{ await test -e gone && echo; } | FI_MEMMON_REPORT=stderr subject open wait exit 2>&1 |
		{ read -r && exec <&- && touch gone; } || status=$?
	((status == 3))
}

# clean COMMAND...: with and without a report.
clean() {
	ends 0 "$@"
	[[ ! -s err ]]
	FI_MEMMON_REPORT=stderr ends 0 "$@"
	holds err 'length == 1 and .[0].hits >= 7'
}

late_destructor() {
	clean subject open use late
	[[ $(<out) == 'destructor ran' ]]
}

importer_unloaded() {
	clean subject open import unload use
	holds err '.[0].sources.import.running'
}

also 'return from main' reports 0 exit
also 'exit' reports 3 exit exit
also 'quick_exit' reports 4 quick_exit quick_exit
also 'abort, with a handler' reports 134 abort abort
also 'abort, without one' plain_abort
also 'no handler unless a report is asked for' no_handler_unless_asked
also 'files are named by job, rank, host, pid and user' file_names
also "the job's size comes from the launcher that gave the rank" sizes
also 'the peak of pinned memory, and its limit' pinned_memory
also 'the debug log tells why a range was declined' debug_log
if [[ $sanitizers == none ]]; then
	also "a file's name cannot move the cursor from the log" log_is_plain
fi
if [[ $sanitizers == *thread* ]]; then
	skip 'a forked child reports for itself' 'ThreadSanitizer allows no thread after a fork'
	skip 'a file size limit does not kill' 'ThreadSanitizer writes a file as it starts'
else
	also 'a file size limit does not kill' size_limit
	also 'a forked child reports for itself' child_reports_for_itself
fi
also 'a missing folder' unwritable /no/such/file 'cannot write /no/such/file: No such file'
also 'a full disk' unwritable /dev/full 'No space left'
also 'a bad pattern' unwritable 'r-%x' 'may follow a %'
also 'a FIFO that nobody reads' unread_fifo
also 'a broken pipe does not kill' broken_pipe
also 'ends cleanly with a domain open and threads freeing' clean subject open use threads
also 'ends cleanly after its descriptors were closed' clean subject open use close-all use
also 'ends cleanly from a late destructor' late_destructor
also 'ends cleanly after an importer was unloaded' importer_unloaded
also 'ends cleanly after libfabric was closed' \
	clean unloader "$programs/libsubject.so" open use close
finish
