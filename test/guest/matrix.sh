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
address=192.0.2.1 mpich=$MEMMON_CONDA/mpich-4.3.2
# For MPICH.
over_verbs=(env MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 FI_PROVIDER='verbs,ofi_rxm')

# cell NAME NEEDED COMMAND...: NEEDED is a file or program without which the cell is skipped.
cell() {
	# shellcheck disable=SC2053
	[[ $1 == $MEMMON_CELLS ]] || return 0
	if $list; then
		echo "$1"
		return
	fi
	rm -f "$FI_MEMMON_REPORT"
	: >"$scratch/figures"
	if [[ ! -e $2 ]] && ! command -v "$2" >/dev/null; then
		skip "$1" "no $2"
		return
	fi
	check "$1" "${@:3}"
	sed -nE 's/^ok - (.*) # SKIP/# skipped \1:/p; s/^(not ok|[0-9]+ cases passed)/# &/p' "$scratch/check.log"
	sed 's/^/# /' "$scratch/figures"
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
	timeout 300 "$@" | tee /dev/stderr | grep -a '^0 of 20 '
}

# The job must get a report from each rank that says so.
protected() {
	with_hits right "$@"
	"$MEMMON_BUILD/prov/fi_memmon" report "$FI_MEMMON_REPORT" | tee /dev/stderr | grep '^memmon: protected'
}

# on_stock COMMAND...: without the plugin. $own_providers is the path that the stack sets, if any.
on_stock() {
	FI_PROVIDER_PATH=${own_providers:-} timeout 300 "$@"
}

mends() {
	local stock
	stock=$(on_stock "$@" | tee /dev/stderr | grep -aE '^[1-9][0-9]* of 20 ' || true)
	echo "stock: $stock" >>"$scratch/figures"
	[[ $stock ]]
	protected "$@"
}

# A stale hit would save stock a registration, so UCX is kept from patching, and stock must be right.
registers_no_more() {
	local -x LD_PRELOAD=$MEMMON_BUILD/test/mpi/libtally.so UCX_MEM_EVENTS=no
	local stock ours
	rm -f "$scratch"/tally-*
	MEMMON_TALLY=$scratch/tally-stock on_stock "$@" | tee /dev/stderr | grep -a '^0 of 20 '
	MEMMON_TALLY=$scratch/tally-ours protected "$@"
	stock=$(wc -c <"$scratch/tally-stock") ours=$(wc -c <"$scratch/tally-ours")
	echo "stock: $stock registrations; memmon: $ours" >>"$scratch/figures"
	((ours <= stock))
}

# sums_cells NAME PROGRAM LAUNCHER...
sums_cells() {
	cell "$1, sums that stock gets wrong" "$2" mends "${@:3}" "$2"
	cell "$1, sums with no more registrations than stock" "$2" registers_no_more "${@:3}" "$2"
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

under_run() {
	protected "$MEMMON_BUILD/prov/fi_memmon" run --require -- "$@"
}

# under_modules 'NAME...' COMMAND...
under_modules() {
	unset FI_PROVIDER_PATH
	write_modules "$own_providers"
	# shellcheck disable=SC2086
	load_modules $1
	protected "${@:2}"
}

intel_mpi() {
	local intel=$MEMMON_CONDA/impi_rt-2021.17.0 name='Intel MPI 2021.17' order job
	local own_providers=$intel/lib churn=mpi/churn-impi_rt-2021.17.0
	local -x I_MPI_FABRICS=ofi FI_PROVIDER=verbs LD_PRELOAD=$MEMMON_BUILD/test/mpi/libtally.so
	# Else rxm_close_conn() may repost a buffer to the endpoint that it has freed, on stock too.
	local -x FI_OFI_RXM_USE_SRX=1
	local -x FI_PROVIDER_PATH=$own_providers:$FI_PROVIDER_PATH
	job=("$intel/bin/mpiexec" -n 2 "$churn")
	cell "$name, messages that stock gets wrong" $churn mends "${job[@]}"
	both_cells "$name, churn" $churn protected "${job[@]}"
	sums_cells "$name" mpi/sums-impi_rt-2021.17.0 "$intel/bin/mpiexec" -n 2
	FI_PROVIDER_PATH='' cell "$name, under run" $churn under_run "${job[@]}"
	FI_PROVIDER_PATH=$own_providers cell "$name, under run with a path" $churn under_run "${job[@]}"
	for order in memmon 'intel memmon' 'memmon intel'; do
		cell "$name, under the modules $order" $churn under_modules "$order" "${job[@]}"
	done

	# This one's libfabric is 1.20, and has a folder of its own.
	intel=$MEMMON_CONDA/impi_rt-2021.13.1 churn=mpi/churn-impi_rt-2021.13.1
	own_providers=$intel/lib/libfabric/prov
	for order in 'intel memmon' 'memmon intel'; do
		cell "Intel MPI 2021.13, under the modules $order" $churn under_modules "$order" \
			env LD_LIBRARY_PATH="$intel/lib/libfabric" "$intel/bin/mpiexec" -n 2 $churn
	done
}

languages() {
	local python=$MEMMON_CONDA/mpi4py-4.1.2/bin julia=$MEMMON_CONDA/julia-1.12.5/bin/julia
	cell 'mpi4py on MPICH, sums that stock gets wrong' "$python" \
		mends "${over_verbs[@]}" "$python/mpiexec" -n 2 "$python/python" "$MEMMON_SOURCE/test/mpi/sums.py"
	cell 'mpi4py on Open MPI 4.1, sums that stock gets wrong' /usr/bin/python3 \
		mends "${mpi_with_ucx[@]}" /usr/bin/python3 "$MEMMON_SOURCE/test/mpi/sums.py"
	UV_USE_IO_URING=0 cell 'Julia on MPICH' "$julia" unchecked "${over_verbs[@]}" "$mpich/bin/mpiexec" -n 2 \
		"$julia" -O0 "$MEMMON_SOURCE/test/mpi/sums.jl" "$mpich/lib/libmpi.so.12"
}

# No hit costs a system call.
unchecked() {
	protected "$@"
	jq -es 'all(.checked_hits == 0)' "$FI_MEMMON_REPORT"
}

# The image has Open MPI and libfabric, and nothing of memmon's. mpirun stays outside.
in_container() {
	local plugin
	plugin=$(find "$MEMMON_BUILD/staged" -name libmemmon-fi.so)
	mkdir -p "$scratch/bound"
	# shellcheck disable=SC2046
	cp mpi/sums "$plugin" $(ldd "$plugin" | awk '/libmemmon|libZy/ { print $3 }') "$scratch/bound"
	FI_PROVIDER_PATH=/opt/bound mends "${mpi_with_ucx[@]}" "$1" exec --no-home --pwd / \
		--bind "$scratch/bound:/opt/bound" "$MEMMON_IMAGE" /opt/bound/sums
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
open-mpi-4)
	open_mpi 'Open MPI 4.1' mpi/churn
	sums_cells 'Open MPI 4.1' mpi/sums "${mpi_with_ucx[@]}"
	;;
open-mpi-5)
	PATH=$MEMMON_CONDA/openmpi-5.0.11/bin:$PATH
	open_mpi 'Open MPI 5.0' mpi/churn-openmpi-5.0.11
	sums_cells 'Open MPI 5.0' mpi/sums-openmpi-5.0.11 "${mpi_with_ucx[@]}"
	;;
mpich)
	both_cells 'MPICH, OFI device' mpi/churn-mpich-4.3.2 \
		with_hits right "${over_verbs[@]}" "$mpich/bin/mpiexec" -n 2 mpi/churn-mpich-4.3.2
	sums_cells MPICH mpi/sums-mpich-4.3.2 "${over_verbs[@]}" "$mpich/bin/mpiexec" -n 2
	;;
intel-mpi) intel_mpi ;;
languages) languages ;;
container)
	apptainer=$MEMMON_CONDA/apptainer-1.4.5/bin/apptainer
	cell 'Apptainer, sums that stock gets wrong' "$apptainer" in_container "$apptainer"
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
