# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the tests of fi_memmon share. A test's argument names the build's sanitizers.

# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
programs=$MEMMON_BUILD/test/command
PATH=$MEMMON_BUILD/prov:$programs:$PATH
cd "$scratch" || exit
ulimit -c 0
# So that the step "file" of subject.c is declined on every kernel.
export FI_MEMMON_FILES=off
# shellcheck disable=SC2034
sanitizers=${1:-none}

# A check that runs beside the others, in a folder of its own, since libfabric sleeps as it loads.
# "finish" prints their results.
also() {
	local folder=$scratch/also-$((++started + 100))
	mkdir "$folder"
	(cd "$folder" && scratch=$folder check "$@" >"$folder.tap") &
	(($(jobs -rp | wc -l) < 6)) || wait -n
}

finish() {
	wait
	cat "$scratch"/also-*.tap
}

# ends STATUS COMMAND...: runs a command, with its output in the files "out" and "err".
ends() {
	local wanted=$1 status=0
	shift
	"$@" >out 2>err || status=$?
	cat out err
	echo "exit status $status, wanted $wanted"
	((status == wanted))
}

# capped COMMAND...: with 5 s of CPU time and, unless a sanitizer needs more, 100 MB of memory.
capped() (
	if [[ $sanitizers == none ]]; then
		ulimit -t 5 -v 100000
	else
		ulimit -t 60
	fi
	"$@"
)

# holds FILE FILTER: whether jq's filter is true of a file's values, taken as an array.
holds() {
	jq -es "$2" "$1" >/dev/null || { echo "not true of $1: $2" && head -c 3000 "$1" && false; }
}

# await COMMAND...: repeats a command until it succeeds, for five minutes at most.
await() {
	local deadline=$((SECONDS + 300))
	until "$@"; do
		((SECONDS < deadline)) || return
		sleep 0.02
	done
}

# refused STATUS WORDS ARGUMENT...: fi_memmon must give one message, which has these words.
refused() {
	ends "$1" fi_memmon "${@:3}"
	[[ ! -s out && $(wc -l <err) == 1 && $(<err) == "fi_memmon: "*"$2"* ]]
}

# names_the_planted COMMAND...: the stale lines of a trace are the two that plant.c prints.
names_the_planted() {
	ends 0 fi_memmon run --trace trace -- "$@"
	jq -r 'select(.event == "stale") | "\(.address) \(.lkey)"' trace | diff - out
	holds trace "map(select(.event == \"stale\")) | map(.source) == [\"memhooks\", \"userfaultfd\"]
		and all(.library | endswith(\"$1\"))"
	grep -E "^stale +2 made by .*$1\$" err
}

# What the steps "open use file" of subject.c amount to.
# shellcheck disable=SC2034
counted='.hits == 7 and .misses == 2 and .declined.file_backed == 1 and (.invalidated | add) == 1'
# A control sequence, a quote, a line break and a byte that is not UTF-8.
# shellcheck disable=SC2034
odd_name=$'a\e[2J"\n\xffz'

# A second node, for Open MPI: its launcher reaches "nodeb" through bin/ssh.
use_two_nodes() {
	printf '%s slots=1\n' localhost nodeb >"$scratch/hosts"
	export PATH=$MEMMON_SOURCE/test/command/bin:$PATH SSH_SCRATCH=$scratch
	export OMPI_MCA_orte_default_hostfile=$scratch/hosts PRTE_MCA_prte_default_hostfile=$scratch/hosts
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 FI_UNIVERSE_SIZE=4
	export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_btl=self OMPI_MCA_pml=cm
	export OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider_include=verbs
}

# recipe NAME: prints the example that the manual marks with this name.
recipe() {
	sed -n "/^.\\\\\" recipe: $1\$/,/^.EE/p" "$MEMMON_SOURCE"/man/fi_memmon.[17] |
		sed -e '/^[.]/d' -e 's/^ *//; s/\\-/-/g' -e "s/\\\\(aq/'/g" | grep .
}

# follow NAME: runs that example just as it is written.
follow() {
	recipe "$1" >commands
	ends 0 timeout 900 bash -e commands
}

# link_embedded OUTPUT ARGUMENT...: links a program with a copy of libfabric built in.
link_embedded() {
	local folder needed
	folder=$(pkg-config --variable libdir libfabric)
	mapfile -t needed < <(objdump -p "$folder/libfabric.so" | awk '$1 == "NEEDED" { print "-l:" $2 }')
	cc -o "$@" "$folder/libfabric.a" "${needed[@]}"
}
