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
		elif .rank == 11 then .unused = "a reason"
		elif .rank == 1999 then .ended = "abort" else . end' | tac >large
	ends 1 fi_memmon report large
	grep -F 'ranks 64-95 on n2: source userfaultfd: off (no) (others: ' out
	grep -F 'rank 1234 on n38: hit rate: down to 4% (others: up to 84%)' out
	grep -F 'memmon was not used by rank 11 on n0: a reason' out
	grep -F 'rank 7 on n0: owners: libucm.so.0 (calls not seen): munmap' out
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
		ends 0 fi_memmon report -j two
		holds out ".[0].differences | length == 1 and .[0].ranks == [$sick] and .[0].hosts == [\"n0\"]"
	done
}

# The members that the first release wrote.
first_release() {
	job 3 '{memmon_report, job, rank, host, pid, program, ended, unused, hits, misses, invalidated,
		declined, symbols, sources: {memhooks: {running: true}, userfaultfd: {running: true}}}' >old
	ends 1 fi_memmon report old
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
	ends 0 fi_memmon report -j kinds
	holds out '.[0].differences == []'
}

# judged STATUS VERDICT FILTER: for a job whose rank 1 has been through the filter.
judged() {
	job 3 "if .rank == 1 then $3 else . end" >judged
	ends "$1" fi_memmon report -j judged
	holds out ".[0].verdict == \"$2\""
	ends "$1" fi_memmon report judged
}

status_follows_the_verdict() {
	judged 1 unprotected '.protection = "partial"'
	grep '^memmon did not protect rank 1 on n0' out
	judged 1 unprotected '.protection = "none" | .role = "a_later_reason"'
	judged 1 unverified '.protection = "a later word"'
	judged 1 unverified '.protection = "uncached" | .declined.bad_setting = 1'
	judged 0 protected '.ended = "abort"'
	judged 0 protected '.sources.userfaultfd = {running: false, status: "not_chosen"}'
	grep -F 'rank 1 on n0: source userfaultfd: off' out
	FI_MEMMON_SOURCES=off FI_MEMMON_REPORT=off.json subject open use
	ends 1 fi_memmon report off.json
	grep '^memmon: NOT PROTECTED' out
	FI_MR_CACHE_MAX_COUNT=0 FI_MEMMON_REPORT=uncached.json subject open use
	ends 0 fi_memmon report uncached.json
	grep '^memmon: not used' out
}

# wrong_setting VARIABLE=VALUE... COMMAND...
wrong_setting() {
	rm -f wrong
	ends 1 fi_memmon run --require env FI_MEMMON_REPORT=wrong "$@"
	grep '^memmon: NOT VERIFIED.*a setting is wrong' err
	ends 1 fi_memmon report wrong
	grep "^memmon was not used by .*${1%=*}" out
}

misspelt_name() {
	FI_MEMMON_SOURCE=userfaultfd ends 1 fi_memmon run --require subject open use
	grep 'FI_MEMMON_SOURCE is not a setting' err
}

with_decimal_points() {
	job 2 | sed -E 's/(":[0-9]+)([,}])/\1.0\2/g' >reals
	ends 0 fi_memmon report -j reals
	holds out '.[0] | .total.hits == 42 and .ranks_seen == 2'
}

nothing_registered() {
	ends 0 fi_memmon run --require subject open
	grep '^memmon: not used' err
}

many_jobs() {
	{
		job 2 '.job = "9"'
		job 3 '.job = "10" | select(.rank != 1)'
		job 2 '.job = "11" | if .rank == 1 then .protection = "none" | .role = "off" else . end'
		job 1 '.job = null'
	} | sort -R >site
	ends 1 fi_memmon report site
	diff - <(cut -d . -f 1 out) <<-'END'
		memmon: NOT PROTECTED
		job 9: protected
		job 10: NOT VERIFIED
		job 11: NOT PROTECTED
		job none: protected
	END
	ends 1 fi_memmon report -j site
	holds out 'length == 1 and (.[0] | .verdict == "unprotected" and .duplicate_ranks == []
		and (.jobs | map([.job, .verdict, .missing_ranks]) | .[:2]
			== [["9", "protected", []], ["10", "unverified", [1]]]))'
	ends 0 fi_memmon report -j --job 9 site
	holds out '.[0] | .verdict == "protected" and .total.hits == 42 and (.processes | length) == 2'
	ends 1 fi_memmon report --job 10 site
	grep -E '^no report +rank 1$' out
	ends 0 fi_memmon report --job none site
	refused 2 'no report is of the job "12"' report --job 12 site
}

damage_among_jobs() {
	{ job 2 '.job = "1"' && head -c 300 real && job 2 '.job = "2"'; } >site
	ends 1 fi_memmon report site
	grep '^memmon: NOT VERIFIED' out
	ends 0 fi_memmon report --job 2 site
}

# hint WORDS FILTER: there is one line on why the job is slow.
hint() {
	job 2 ".checked_hits = 0 | $2" >slow
	ends 0 fi_memmon report slow
	[[ $(grep -c '^slow ' out) == 1 ]]
	grep "^slow .*$1" out
	ends 0 fi_memmon report -j slow
	holds out '.[0].slow | length == 1'
}

hints() {
	hint '40 evictions at its limit of 4 entries; raise FI_MR_CACHE_MAX_COUNT' \
		'.cache += {max_count: 4, evicted_for_count: 20}'
	hint 'limit of 1.0 MiB; raise FI_MR_CACHE_MAX_SIZE' '.cache += {max_size: 1048576, evicted_for_size: 5}'
	hint 'locked memory ran out (limit: 8.0 MiB).*ulimit -l' '.cache.memlock_retries = 1 | .pinned_limit = 8388608'
	local checked='.checked_hits = .hits | .process = "bypassing" | .sources.userfaultfd.running = true'
	hint '42 hits cost a system call.*UV_USE_IO_URING=0' "$checked | .bypasser = \"io_uring\""
	hint 'system call, because /lib/libgo.so' "$checked | .bypasser = \"/lib/libgo.so\""
	job 2 '.hits = 100000 | .checked_hits = 0 | .cache.evicted_for_count = 1' >fast
	ends 0 fi_memmon report -j fast
	holds out '.[0].slow == []'
}

# slow WORDS [VARIABLE=VALUE...] COMMAND...: the same, from a real process.
slow() {
	ends 0 fi_memmon run env "${@:2}"
	[[ $(grep -c '^slow ' err) == 1 ]]
	grep "^slow .*$1" err
}

not_slow() {
	ends 0 fi_memmon run --json subject open cycle
	holds err '.[0] | .slow == [] and .total.hits == 108 and .processes[0].cache.domains == 1'
}

whose_cache() {
	ends 0 fi_memmon run --verbose subject open use
	grep -E "^cache +memmon's$" err
	FI_MEMMON_CACHE=provider ends 0 fi_memmon run subject open use
	grep '^memmon: protected' err
	grep -E "^cache +the provider's: .*FI_MEMMON_CACHE" err
}

names_of_other_releases() {
	job 2 '.declined.a_later_reason = 3 | .invalidated.a_later_source = 1' >later
	ends 0 fi_memmon report -j later
	holds out '.[0].total | .declined.a_later_reason == 6 and .invalidated.a_later_source == 2'
}

# Each of these characters is one column wide, but for the Chinese ones, which are two.
columns_are_aligned() {
	job 3 '.host = ["n1", "nœud", "a-host-with-a-long-name"][.rank]
		| .program = ["plain", "程序", "é" * 20][.rank]' >names
	LC_ALL=C ends 0 fi_memmon report --verbose names
	[[ $(tail -n 4 out | jq -R 'gsub("[程序]"; "xx") | length' | uniq | wc -l) == 1 ]]
}

# The file is longer than the reader's buffer, and the text between reports varies in length.
long_log() {
	job 3000 | awk '{ printf "%*s{\"\n%s\n", NR, "", $0 } END { print "{\"memmon_report\":" }' >log
	ends 1 fi_memmon report log
	grep 'Saw 3000 of 3000 ranks' out
	[[ $(<err) == *'log:6001: the report is cut short'* ]]
}

repeat() {
	awk -v text="$1" -v times="$2" 'BEGIN { while (times--) printf "%s", text }'
}

# bounded STATUS WORDS COMMAND...: what the command prints is read with little time and memory.
bounded() {
	"${@:3}" >input
	capped ends "$1" fi_memmon report input
	grep -h "$2" out err
	(($(cat out err | wc -l) < 1100))
}

nested_then_a_report() {
	repeat '{"a":' 400000 && cat real
}

largest_jobs() {
	job 1000 '.size = 4194304 | .job = "\(.rank)"'
}

largest_jobs_in_json() {
	largest_jobs >input
	capped ends 1 fi_memmon report -j input >/dev/null
	(($(wc -c <out) < 50000000))
}

# The limit is on the address space, and 20,000 parsed reports would take several times as much.
little_memory() {
	awk '{ for (i = 0; i < 20000; i++) { line = $0; sub(/"rank":0,"size":null/, "\"size\":20000,\"rank\":" i, line)
		print line } }' real |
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
check 'the exit status follows the verdict' status_follows_the_verdict
check 'a wrong setting fails' wrong_setting FI_MEMMON_SOURCES=memhoks subject open use
check 'also before any domain' wrong_setting FI_MEMMON_FILES=maybe subject tcp
check 'also with the cache off' wrong_setting FI_MEMMON_CUDA=of FI_MR_CACHE_MAX_COUNT=0 subject open
check 'a misspelt name fails' misspelt_name
check 'whole numbers with a decimal point' with_decimal_points
check 'a job that registers nothing is not called protected' nothing_registered
check "each job in a site's file has its verdict" many_jobs
check 'a damaged report leaves whole jobs their verdict' damage_among_jobs
check 'why a job is slow' hints
check 'twelve buffers in a cache of four' \
	slow '116 evictions at its limit of 4 entries' FI_MR_CACHE_MAX_COUNT=4 subject open cycle
check 'a cache of too few bytes' slow 'limit of 256.0 KiB' FI_MR_CACHE_MAX_SIZE=262144 subject open cycle
check 'too little locked memory' slow 'locked memory ran out' subject memlock open cycle
if [[ $sanitizers == none ]]; then
	check 'a library that bypasses libc' slow '108 hits cost a system call.*libmemmon-inline.so' \
		LD_PRELOAD="$MEMMON_BUILD/prov/libmemmon-inline.so" subject open cycle
	if [[ $(subject io_uring) ]]; then
		skip io_uring 'this kernel or sandbox forbids it'
	else
		check io_uring slow UV_USE_IO_URING=0 subject io_uring open cycle
	fi
	check 'a job that hits gets no hint' not_slow
fi
check 'the summary says whose cache it is' whose_cache
check "other releases' counters add up" names_of_other_releases
check 'names of any width keep the columns aligned' columns_are_aligned
check 'a long log' long_log
if [[ $sanitizers == none ]]; then
	check 'many reports need little memory' little_memory
fi
check 'deep nesting' bounded 2 'holds no memmon report' repeat '{"a":' 400000
check 'deep nesting before a report' bounded 0 'protected' nested_then_a_report
check 'reports within reports' bounded 2 'more bad reports' repeat '{"memmon_report":' 100000
check 'a size past the limit' bounded 2 'limit of 4194304 ranks' job 1 '.size = 16777216'
check 'many sizes at the limit' bounded 1 'Saw 1000 jobs' largest_jobs
check 'the same as JSON' largest_jobs_in_json
check 'a report past the limit' bounded 2 'limit of 256.0 KiB' job 1 '.program = "x" * 300000'
check 'a file past the limit' bounded 2 'limit of 16.0 GiB' truncate -s 1T input
check 'CRLF and a byte order mark' same_through sed 's/$/\r/; 1s/^/\xef\xbb\xbf/'
check 'no line breaks' same_through tr -d '\n'
check 'indented and sorted' same_through jq -S .
check 'in an array' same_through jq -s .
check 'in a log' same_through sed 's/^/step {1} of {"a": 2}\n[1,0]<stderr>:/'
check 'an empty file' faulty ' is empty' true
check 'not JSON' faulty ' holds no memmon report' echo 'hits: 3'
check 'other JSON' faulty ' holds no memmon report' echo '{"hits": 3}'
check 'UTF-16' faulty ' is UTF-16' iconv -t UTF-16 real
check 'gzip' faulty ' is compressed with gzip' gzip -c real
check 'cut short' faulty ':1: the report is cut short' head -c 400 real
check 'cut within its first key' faulty ':1: the report is cut short' head -c 8 real
check 'a newer format' faulty ':1: the report is not of format 1' jq -c '.memmon_report = 2' real
check 'a wrong count' faulty ":1: the report's \"hits\"" jq -c '.hits = "7"' real
check 'a wrong format' faulty ":1: the report's \"memmon_report\"" jq '.memmon_report = "1"' real
check 'a cut report between whole ones' cut_in_the_middle
check 'a missing file' refused 2 'cannot read nothing: No such file' report nothing
check 'a folder' refused 2 'Is a directory' report .
