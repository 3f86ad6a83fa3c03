#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon report".
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

PMI_RANK=0 FI_MEMMON_REPORT=real subject open use use use file

# job RANKS [FILTER]: the reports of a job, made from the real one.
job() {
	jq -c "range($1) as \$rank | .rank = \$rank | .size = $1 | .host = \"n\\(\$rank / 32 | floor)\"
		| .pid += \$rank | ${2:-.}" real
}

uniform_job() {
	job 3 | split -l 1 - rank-
	ends 0 fi_memmon report rank-*
	grep -E '^hits +63 ' out
	ends 0 fi_memmon report --json rank-*
	holds out '.[0] | .total.misses == 12 and .differences == [] and .missing_ranks == []'
}

large_job() {
	job 2000 'select(.rank != 1500)
		| if .rank >= 64 and .rank < 96 then .sources.userfaultfd = {running: false, note: "no"}
		elif .rank == 7 then .symbols.munmap = {owner: "libucm.so.0", seen: false}
		elif .rank == 1234 then .misses = 500
		elif .rank == 9 then .declined.map_count = 1
		elif .rank == 11 then .unused = "a reason"
		elif .rank == 1999 then .ended = "abort" else . end' | tac >large
	ends 1 fi_memmon report large
	grep -F 'ranks 64-95 on n2: source userfaultfd: off (no) (others: on)' out
	grep -F 'rank 1234 on n38: hit rate: far below the median of 84%' out
	grep -F 'rank 9 on n0: declined as map_count: some' out
	grep -F 'memmon was not used by rank 11 on n0: a reason' out
	grep -E 'munmap +libucm.so.0 \(calls not seen\)' out
	grep -E '^aborted +rank 1999 on n62$' out
	grep -E '^no report +rank 1500$' out
	(($(wc -l <out) < 70))
}

last_ranks_are_missed() {
	job 5 'select(.rank == 1 or .rank == 2)' >some
	ends 1 fi_memmon report some
	grep '^memmon: NOT VERIFIED. Saw 2 of 5 ranks' out
	grep -E '^no report +ranks 0, 3-4$' out
	{ job 2 '.step = "a"' && job 2 '.step = "b" | select(.rank == 0)'; } >steps
	ends 1 fi_memmon report -j steps
	holds out '.[0].missing_ranks == [1]'
}

duplicates_are_named() {
	job 2 >both
	ends 0 fi_memmon report both both
	grep -E '^duplicates +ranks 0-1' out
	job 2 '., .forked = true' >children
	ends 0 fi_memmon report -j children
	holds out '.[0].duplicate_ranks == []'
}

the_sick_rank_is_named() {
	local sick
	for sick in 0 1; do
		job 2 "if .rank == $sick then .hits = 37 | .misses = 63 else .hits = 97 | .misses = 3 end" >two
		ends 1 fi_memmon report -j two
		holds out ".[0].differences | length == 1 and .[0].ranks == [$sick] and .[0].hosts == [\"n0\"]"
	done
}

# The members that the first release wrote.
first_release() {
	job 3 '{memmon_report, job, rank, host, pid, program, ended, unused, hits, misses, invalidated,
		declined, symbols, sources: {memhooks: {running: true}, userfaultfd: {running: true}}}' >old
	ends 0 fi_memmon report old
	grep "^memmon: NOT VERIFIED.*size is not known" out
	{ tail -n 1 old && job 2 .; } >mixed
	fi_memmon report -j mixed >out || true
	holds out '.[0].size == null'
	{ head -n 1 old && job 3 'select(.rank == 2)'; } >mixed
	fi_memmon report -j mixed >out || true
	holds out '.[0] | .total.hits == 42 and .missing_ranks == [1]'
}

size_of_each_launch() {
	{ job 4 && job 2 'select(.rank == 1) | .size = null | .step = "other"'; } >two
	fi_memmon report -j two >out || true
	holds out '.[0].verdict == "unverified"'
}

note_of_an_old_kernel() {
	job 3 '.sources.userfaultfd = if .rank == 0 then {running: true, status: "running", note: "old"}
		else {running: false, status: "not_needed", note: null} end' >kinds
	ends 0 fi_memmon report kinds
}

# The limit is on the address space, and 20,000 parsed reports would take several times as much.
little_memory() {
	awk '{ for (i = 0; i < 20000; i++) { line = $0; sub(/"rank":0/, "\"rank\":" i, line); print line } }' real |
		(ulimit -v 40000 && fi_memmon report --json -) | cut -c -200 >out
	grep '"hits":420000' out
}

# same_through FILTER...: a file that has been through this gives the same result.
same_through() {
	job 2 >plain
	"$@" <plain >changed
	ends 0 fi_memmon report -j - <changed
	[[ $(jq -S . out) == "$(fi_memmon report -j plain | jq -S .)" ]]
}

# faulty WORDS COMMAND...: a bad file is named, and the good one is merged all the same.
faulty() {
	"${@:2}" >bad
	refused 2 "bad$1" report bad
	ends 1 fi_memmon report -j bad real
	holds out '.[0].total.hits == 21'
}

cut_in_the_middle() {
	{ job 1 && head -c 300 real && job 2 | tail -n 1; } >cut-short
	ends 1 fi_memmon report -j cut-short
	grep 'cut-short:2: the report is cut short' err
	holds out '.[0].total.hits == 42'
}

check 'ranks that agree' uniform_job
check 'thousands of ranks, some of which differ' large_job
check 'the last ranks are missed too' last_ranks_are_missed
check 'duplicates are named' duplicates_are_named
check 'of two ranks, the one that hits less is named' the_sick_rank_is_named
check "the first release's reports still merge" first_release
check 'a launch of unknown size beside a larger one' size_of_each_launch
check 'an old kernel makes no difference between ranks' note_of_an_old_kernel
if [[ $sanitizers == none ]]; then
	check 'many reports need little memory' little_memory
fi
check 'CRLF and a byte order mark' same_through sed 's/$/\r/; 1s/^/\xef\xbb\xbf/'
check 'no line breaks' same_through tr -d '\n'
check 'indented and sorted' same_through jq -S .
check 'in an array' same_through jq -s .
check 'in a log' same_through sed 's/^/step {1} of {"a": 2}\n[1,0]<stderr>:/'
check 'an empty file' faulty ' is empty' true
check 'not JSON' faulty ' holds no memmon report' echo 'hits: 3'
check 'other JSON' faulty ' holds no memmon report' echo '{"hits": 3}'
check 'UTF-16' faulty ' is UTF-16' iconv -t UTF-16 real
check 'cut short' faulty ':1: the report is cut short' head -c 400 real
check 'cut within its first key' faulty ':1: the report is cut short' head -c 8 real
check 'a newer format' faulty ':1: the report is not of format 1' jq -c '.memmon_report = 2' real
check 'a wrong count' faulty ":1: the report's \"hits\"" jq -c '.hits = "7"' real
check 'a wrong format' faulty ":1: the report's \"memmon_report\"" jq '.memmon_report = "1"' real
check 'a cut report between whole ones' cut_in_the_middle
check 'a missing file' refused 2 'cannot read nothing: No such file' report nothing
check 'a folder' refused 2 'Is a directory' report .
