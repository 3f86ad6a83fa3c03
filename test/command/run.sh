#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon run".
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

unset FI_PROVIDER_PATH
ours=$(realpath "$MEMMON_BUILD/prov")

# The default folder is found once, since that takes a start of libfabric.
path_is_kept() {
	local usual
	usual=$(fi_memmon run printenv FI_PROVIDER_PATH)
	usual=${usual#"$ours:"}
	fi_info -e | grep -aF "(default: $usual)"
	[[ $(FI_PROVIDER_PATH=/a:$ours:/b fi_memmon run printenv FI_PROVIDER_PATH) == "$ours:/a:/b" ]]
	[[ $(FI_PROVIDER_PATH=@/a fi_memmon run printenv FI_PROVIDER_PATH) == "@$ours:/a" ]]
	[[ $(FI_PROVIDER_PATH=@ fi_memmon run printenv FI_PROVIDER_PATH) == "@$ours:$usual" ]]
	mkdir loose && touch loose/libother-fi.so
	[[ $(LD_LIBRARY_PATH=$PWD/loose:/:$LD_LIBRARY_PATH fi_memmon run printenv FI_PROVIDER_PATH) == \
		"$ours:$PWD/loose:$usual" ]]
}
also 'the provider path keeps what libfabric would have searched' path_is_kept
export FI_PROVIDER_PATH=/nowhere

counts_are_exact() {
	ends 0 fi_memmon run --json -- subject open use file
	holds err ".[0] | (.total | $counted) and (.processes[0] | .unused == null and $counted)"
	ends 0 fi_memmon run -o summary subject open use file
	grep -qE '^hits +7 \(77.8%\)' summary
	grep -qE '^declined +1 file_backed: FI_MEMMON_FILES' summary
	grep -qE '^ +64.0 KiB in .*memfd:subject' summary
}

healthy_summary_is_short() {
	IMPORTER=$programs/libimporter.so ends 0 fi_memmon run subject open import use close
	[[ $(head -n 1 err) == 'memmon: protected. Saw 1 process on 1 host.' ]]
	# A sanitizer's runtime bypasses libc, which adds a line on the cost of hits.
	[[ $sanitizers == none ]] || sed -i '/^slow .*system call/d' err
	(($(wc -l <err) <= 6))
	IMPORTER=$programs/libimporter.so ends 0 fi_memmon run --verbose subject open import use close
	grep -E '^ +import +on$' err
	grep -E '^owners +memmon$' err
}

rank_0_alone() {
	SLURM_PROCID=0 ends 0 fi_memmon run --require subject open use
	PMIX_RANK=0 PMIX_NAMESPACE=job ends 1 fi_memmon run --require subject open use
	grep 'NOT VERIFIED' err
}

kind_of_process() {
	ends 0 fi_memmon run subject open use
	grep -E '^process +plain$' err
	ends 0 fi_memmon run env LD_PRELOAD="$MEMMON_BUILD/prov/libmemmon-inline.so" subject open use
	grep '^memmon: protected' err
	grep -E '^process +bypassing .*libmemmon-inline.so' err
}

killed_process_is_counted() {
	ends 137 fi_memmon run -j subject open use file kill
	holds <(grep '^{' err) ".[0].total | $counted"
}

child_counts_for_itself() {
	ends 0 fi_memmon run -j -o summary subject open use "$1"
	holds summary '[.[0].processes[].hits] | sort == [7, 14]'
}

status_passes() {
	ends 42 fi_memmon run sh -c 'exit 42'
	grep -q 'no process loaded the plugin' err
	# Only a parent's wait() tells death by a signal from the status 128 + N.
	[[ $(perl -e 'system(@ARGV); print $?' fi_memmon run sh -c 'kill -USR1 $$') == "$(kill -l USR1)" ]]
	refused 127 'No such file' run /no/such/program
	refused 126 'Permission denied' run /dev/null
	refused 2 'cannot write /no/such' run -o /no/such/file true
	ends 5 fi_memmon run -o /dev/full sh -c 'exit 5'
	grep -q 'No space left' err
}

signals_pass() {
	local status=0
	fi_memmon run sh -c 'trap "exit 9" TERM; touch ready; while :; do sleep 0.02; done' &
	await test -e ready
	kill -TERM $!
	wait $! || status=$?
	((status == 9))
}

dispositions_and_descriptors_are_kept() {
	local show=(sh -c 'ls /proc/$$/fd; exec grep -E "^Sig(Ign|Blk)" /proc/self/status')
	trap '' INT HUP
	[[ $(fi_memmon run "${show[@]}" 2>/dev/null) == "$("${show[@]}")" ]]
}

# unused WORDS [VARIABLE=VALUE...] COMMAND...
unused() {
	ends 0 fi_memmon run env "${@:2}"
	grep "^memmon was not used by pid [0-9]* on $HOSTNAME: .*$1" err
}

small_file_size_limit() {
	ulimit -f 100
	ends 0 fi_memmon run subject open use
	grep 'ulimit -f' err
	refused 2 'ulimit -f' check munmap
}

names_are_plain() {
	cp "$programs/subject" "$odd_name"
	ends 0 fi_memmon run -v "./$odd_name" open use
	grep -F $' a?[2J"?\xef\xbf\xbdz ' err
	ends 0 fi_memmon run -j "./$odd_name" open use
	holds err '.[0].processes[0].program == "a\u001b[2J\"\n\ufffdz"'
}

also 'the counts are exact' counts_are_exact
also 'a healthy summary is a verdict and a few lines' healthy_summary_is_short
if [[ $sanitizers == none ]]; then
	also 'the summary names the kind of process' kind_of_process
fi
also 'a killed process is counted' killed_process_is_counted
if [[ $sanitizers == *thread* ]]; then
	skip 'a child counts for itself' 'ThreadSanitizer allows no thread after a fork'
else
	also 'a forked child counts for itself' child_counts_for_itself fork
	also 'so does one for which no fork handler ran' child_counts_for_itself clone
fi
also 'the exit status passes through' status_passes
also 'signals pass through' signals_pass
also 'ignored signals and descriptors are as without it' dispositions_and_descriptors_are_kept
also 'unused: the cache is off' unused 'MAX_COUNT=0' FI_MR_CACHE_MAX_COUNT=0 subject open use
also 'a small file size limit is named' small_file_size_limit
also 'unused: switched off' unused 'SOURCES is off' FI_MEMMON_SOURCES=off subject open
also 'unused: an earlier import' \
	unused 'another monitor was imported' FI_MEMMON_CACHE=provider \
	IMPORTER="$programs/libimporter.so" subject import open
also 'unused: a provider with no cache' unused 'has no cache' subject tcp
also 'unused: no registration' unused 'no memory was registered' subject open
also 'names are plain in tables and valid in JSON' names_are_plain
finish
