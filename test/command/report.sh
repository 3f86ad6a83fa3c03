#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon report".
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

PMI_RANK=0 FI_MEMMON_REPORT=real subject open use use use file

# job RANKS [FILTER]: the reports of a job, made from the real one.
job() {
	jq -c "range($1) as \$rank | .rank = \$rank | .pid += \$rank | ${2:-.}" real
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
	grep -F 'ranks 64-95: source userfaultfd: off (no) (others: on)' out
	grep -F 'rank 1234: hit rate: far below the median of 84%' out
	grep -F 'rank 9: declined as map_count: some' out
	grep -F 'memmon was not used by rank 11: a reason' out
	grep -E 'munmap +libucm.so.0 \(calls not seen\)' out
	grep -E '^aborted +rank 1999$' out
	grep -E '^no report +rank 1500$' out
	(($(wc -l <out) < 60))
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
