#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# One group of ci/matrix's cells, in the guest. Each proves that data is right and the cache hit.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"
cd "$MEMMON_BUILD/test" || exit
export FI_PROVIDER_PATH=$MEMMON_BUILD/prov FI_MEMMON_REPORT=$scratch/reports FI_UNIVERSE_SIZE=4
address=192.0.2.1

# cell NAME NEEDED COMMAND...: NEEDED is a file or program without which the cell is skipped.
cell() {
	# shellcheck disable=SC2053
	[[ $1 == $MEMMON_CELLS ]] || return 0
	rm -f "$FI_MEMMON_REPORT"
	if [[ ! -e $2 ]] && ! command -v "$2" >/dev/null; then
		skip "$1" "no $2"
		return
	fi
	check "$1" with_hits "${@:3}"
	[[ -e $FI_MEMMON_REPORT ]] || return 0
	jq -rs '"# \(map(.hits) | add) hits, \(map(.misses) | add) misses; munmap: \(
		map(.symbols.munmap.owner // empty) | unique | join(", "))"' "$FI_MEMMON_REPORT"
}

with_hits() {
	"$@"
	jq -es 'map(.hits) | add > 0' "$FI_MEMMON_REPORT"
}

right() {
	timeout 300 "$@" | tee /dev/stderr | grep '^0 of 20 messages'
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
	"$@" | tee /dev/stderr | awk '/^ok/ { passed++ } /^not ok/ { exit 1 } END { if (!passed) exit 1 }'
}

libfabric() {
	local version library
	for version in 1.15.2 system 1.19.1 2.6.0; do
		library=$MEMMON_CONDA/libfabric-$version/lib/libfabric.so.1
		[[ $version != system ]] || library=$(ldd cache/ways | awk '/libfabric/ { print $3 }')
		local -x LD_PRELOAD=$library
		[[ -e $library ]] || LD_PRELOAD=
		cell "libfabric $version: releases" "$library" all_pass cache/ways 'auto/*'
		cell "libfabric $version: imports" "$library" all_pass cache/import '!import_before*'
		cell "libfabric $version: company" "$library" all_pass cache/company
		cell "libfabric $version: fi_pingpong" "$library" \
			pair fi_pingpong -p verbs -e rdm -c -I 5 -S 1048576
		cell "libfabric $version: Open MPI 4.1" "$library" right "${mpi_command[@]}" mpi/churn
	done
}

# open_mpi NAME PROGRAM
open_mpi() {
	local ucx mtl btl
	local rma=(--mca pml ob1 --mca osc rdma --mca btl 'self,tcp,ofi' --mca btl_tcp_if_include lo
		--mca osc_rdma_btls ofi --mca btl_ofi_provider_include 'verbs;ofi_rxm')
	for ucx in with without; do
		mtl=("${mpi_mtl[@]}") btl=("${rma[@]}")
		if [[ $ucx == with ]]; then
			# Components that are named are loaded, and with them UCX's patcher.
			mtl=("${mtl[@]/#cm/cm,ucx}" --mca pml_cm_priority 100 --mca mtl_ofi_priority 100)
			btl=("${btl[@]/#ob1/ob1,ucx}" --mca pml_ob1_priority 100)
			mtl+=(--mca pml_ucx_priority 1) btl+=(--mca pml_ucx_priority 1)
		else
			mtl+=(--mca osc ^ucx)
		fi
		cell "$1, mtl/ofi, $ucx UCX" "$2" ucx_is $ucx right "${mpi_launch[@]}" "${mtl[@]}" "$2"
		cell "$1, btl/ofi one-sided, $ucx UCX" "$2" \
			ucx_is $ucx right "${mpi_launch[@]}" "${btl[@]}" "$2" rma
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
libfabric) libfabric ;;
open-mpi-4) open_mpi 'Open MPI 4.1' mpi/churn ;;
open-mpi-5) PATH=$MEMMON_CONDA/openmpi-5.0.11/bin:$PATH open_mpi 'Open MPI 5.0' mpi/churn-openmpi-5.0.11 ;;
mpich)
	cell 'MPICH, OFI device' mpi/churn-mpich-4.3.2 right env MPIR_CVAR_CH4_NETMOD=ofi \
		MPIR_CVAR_NOLOCAL=1 FI_PROVIDER='verbs,ofi_rxm' \
		"$MEMMON_CONDA/mpich-4.3.2/bin/mpiexec" -n 2 mpi/churn-mpich-4.3.2
	;;
fabtests)
	cell 'fabtests: fi_mr_cache_evict' fi_mr_cache_evict evicts
	cell 'fabtests: fi_mr_test' fi_mr_test fi_mr_test -p verbs
	for test in 'fi_rma_bw -e rdm -o write' 'fi_rma_bw -e rdm -o read' fi_rdm_tagged_bw \
		fi_rdm_tagged_pingpong; do
		# shellcheck disable=SC2086
		cell "fabtests: $test" "${test%% *}" \
			pair $test -p verbs -M mr_local -v -I 4 -W 2 -S 1048576 -s $address
	done
	;;
esac
