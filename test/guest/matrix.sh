#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# One group of ci/matrix's cells, in the guest. Each proves that data is right and was cached.
#
#   matrix.sh [--list] GROUP
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"
list=false
[[ $1 != --list ]] || { list=true && shift; }
$list || cd "$MEMMON_BUILD/test" || exit
export FI_PROVIDER_PATH=$MEMMON_BUILD/prov FI_MEMMON_REPORT=$scratch/reports FI_UNIVERSE_SIZE=4
address=192.0.2.1

# cell NAME NEEDED COMMAND...: NEEDED is a file or program without which the cell is skipped.
cell() {
	# shellcheck disable=SC2053
	[[ $1 == $MEMMON_CELLS ]] || return 0
	if $list; then
		echo "$1"
		return
	fi
	rm -f "$FI_MEMMON_REPORT"
	if [[ ! -e $2 ]] && ! command -v "$2" >/dev/null; then
		skip "$1" "no $2"
		return
	fi
	check "$1" "${@:3}"
	sed -nE 's/^ok - (.*) # SKIP/# skipped \1:/p; s/^(not ok|[0-9]+ cases passed)/# &/p' "$scratch/check.log"
	[[ -e $FI_MEMMON_REPORT ]] || return 0
	jq -rs '"# \(map(.hits) | add) hits, \(map(.misses) | add) misses; munmap: \(
		map(.symbols.munmap.owner // empty) | unique | join(", "))"' "$FI_MEMMON_REPORT"
}

# both_cells NAME NEEDED COMMAND...: a cell for plain processes, and one for bypassing processes.
both_cells() {
	local kind
	for kind in plain bypassing; do
		cell "$1, $kind" "$2" as_kind $kind "${@:3}"
	done
}

as_kind() {
	[[ $1 == plain ]] || local -x LD_PRELOAD="${LD_PRELOAD:-} $MEMMON_BUILD/prov/libmemmon-inline.so"
	"${@:2}"
	jq -c '{program, process, bypasser, bypass}' "$FI_MEMMON_REPORT"
	jq -es --arg kind "$1" 'all(.process == $kind)' "$FI_MEMMON_REPORT"
}

# suite_cells NAME NEEDED PROGRAM [PATTERN...]: the same for a program whose cases have both kinds.
suite_cells() {
	cell "$1, plain" "$2" with_hits all_pass "${@:3}" '!*+bypassing*'
	MEMMON_VARIANT='*+bypassing*' cell "$1, bypassing" "$2" with_hits all_pass "${@:3}"
}

with_hits() {
	"$@"
	jq -es 'map(.hits) | add > 0' "$FI_MEMMON_REPORT"
}

# For a program that registers its one buffer once, and so can never hit.
all_cached() {
	"$@"
	jq -es 'all(.misses > 0 and ([.declined[]] | add // 0) == 0)' "$FI_MEMMON_REPORT"
}

right() {
	timeout 300 "$@" | tee /dev/stderr | grep -a '^0 of 20 messages'
}

# pair PROGRAM ARGUMENT...: a server, and a client that connects once the server listens.
pair() {
	timeout 300 "$@" &
	until ss -Htln | grep -q . || rdma resource show cm_id | grep -q LISTEN; do
		kill -0 $!
		sleep 0.5
	done
	timeout 300 "$@" $address
	wait $!
}

all_pass() {
	"$@" | tee /dev/stderr | awk '/^ok/ && !/ # SKIP/ { passed++ } /^not ok/ { failed++ }
		END { print passed + 0, "cases passed"; exit failed || !passed }'
}

# platform NAME: what must hold on each kernel and CPU.
platform() {
	suite_cells "$1: releases" cache/releases cache/releases '*/auto*'
	RDMAV_FORK_SAFE=1 suite_cells "$1: releases with fork safety" cache/releases \
		cache/releases '*/auto*/munmap' '*/auto*/mremap-away' '*/auto*/free'
	suite_cells "$1: copies of pinned pages" guest/copies guest/copies
	suite_cells "$1: company" cache/company cache/company
	suite_cells "$1: imports" cache/import cache/import
	both_cells "$1: Open MPI 4.1" mpi/churn with_hits right "${mpi_command[@]}" mpi/churn
}

libfabric() {
	local version prefix library pingpong
	local -x LD_PRELOAD
	# One case changes user, and must still reach conda's drivers. The guest's changes are its own.
	prefix=$MEMMON_CONDA
	while ! $list && [[ $prefix ]]; do
		[[ ! -d $prefix ]] || chmod o+x "$prefix"
		prefix=${prefix%/*}
	done
	for version in system 1.15.2 1.22.0 2.6.0; do
		prefix=$MEMMON_CONDA/libfabric-$version
		library=$prefix/lib/libfabric.so.1 pingpong=$prefix/bin/fi_pingpong LD_PRELOAD=
		if [[ $version == system ]]; then
			library=fi_info version=$(pkg-config --modversion libfabric)
		elif ! $list && [[ -e $library ]]; then
			LD_PRELOAD=$library
		fi
		[[ -x $pingpong ]] || pingpong=fi_pingpong
		suite_cells "libfabric $version: releases" "$library" cache/releases '*/auto*'
		suite_cells "libfabric $version: imports" "$library" cache/import '!*/import_before*'
		suite_cells "libfabric $version: company" "$library" cache/company
		both_cells "libfabric $version: fi_pingpong" "$library" \
			all_cached pair "$pingpong" -p verbs -e rdm -c -I 5 -S 1048576
		both_cells "libfabric $version: Open MPI 4.1" "$library" \
			with_hits right "${mpi_command[@]}" mpi/churn
	done
}

# open_mpi NAME PROGRAM
open_mpi() {
	local ucx job
	for ucx in with without; do
		if [[ $ucx == with ]]; then
			# Components that are named are loaded, and with them UCX's patcher.
			job=("${mpi_command[@]/#cm/cm,ucx}" --mca pml_cm_priority 100
				--mca mtl_ofi_priority 100 --mca pml_ucx_priority 1)
		else
			# Some builds link UCX into every program, where only this keeps it from patching.
			job=(env UCX_MEM_EVENTS=no "${mpi_command[@]}")
		fi
		both_cells "$1, mtl/ofi, $ucx UCX" "$2" \
			ucx_is $ucx with_hits right "${job[@]}" --mca osc rdma "$2"
		# btl/ofi refuses ofi_rxm and takes ofi_rxd, which copies instead of registering. So the
		# hits are those of mtl/ofi, on the same buffers.
		both_cells "$1, btl/ofi one-sided beside mtl/ofi, $ucx UCX" "$2" \
			ucx_is $ucx with_hits right "${job[@]/#self/self,ofi}" --mca osc rdma \
			--mca osc_rdma_btls ofi --mca btl_ofi_disable_sep 1 "$2" rma
	done
}

# Only UCX patches sbrk().
ucx_is() {
	"${@:2}"
	jq -es --arg ucx "$1" \
		'any(.symbols.sbrk.owner // "" | startswith("libucm")) == ($ucx == "with")' "$FI_MEMMON_REPORT"
}

# It reports success when it skips, and judges by timing, which emulation blurs for small buffers.
evicts() {
	fi_mr_cache_evict -p verbs -s 4194304 | tee "$scratch/evict"
	[[ $(grep -cE '(MMAP|BRK|SBRK).*PASS|(mmap|brk|sbrk).*PASS' "$scratch/evict") == 3 ]]
}

case $1 in
linux-*) platform "Linux ${1#linux-}" ;;
aarch64) platform aarch64 ;;
libfabric) libfabric ;;
open-mpi-4) open_mpi 'Open MPI 4.1' mpi/churn ;;
open-mpi-5) PATH=$MEMMON_CONDA/openmpi-5.0.11/bin:$PATH open_mpi 'Open MPI 5.0' mpi/churn-openmpi-5.0.11 ;;
mpich)
	both_cells 'MPICH, OFI device' mpi/churn-mpich-4.3.2 with_hits right env MPIR_CVAR_CH4_NETMOD=ofi \
		MPIR_CVAR_NOLOCAL=1 FI_PROVIDER='verbs,ofi_rxm' \
		"$MEMMON_CONDA/mpich-4.3.2/bin/mpiexec" -n 2 mpi/churn-mpich-4.3.2
	;;
fabtests)
	both_cells 'fabtests: fi_mr_cache_evict' fi_mr_cache_evict with_hits evicts
	both_cells 'fabtests: fi_mr_test' fi_mr_test with_hits fi_mr_test -p verbs
	for test in 'fi_rma_bw -e rdm -o write' 'fi_rma_bw -e rdm -o read' fi_rdm_tagged_bw \
		fi_rdm_tagged_pingpong; do
		# shellcheck disable=SC2086
		both_cells "fabtests: $test" "${test%% *}" \
			with_hits pair $test -p verbs -M mr_local -v -I 4 -W 2 -S 1048576 -s $address
	done
	;;
esac
