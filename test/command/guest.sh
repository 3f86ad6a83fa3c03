#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Every command over real verbs, and against Open MPI ranks.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"

unset FI_MEMMON_FILES

stock_reads_stale() {
	ends 1 fi_memmon check --stock --json munmap mremap-onto shmat-remap file-punch
	holds out '.[0] | .rdma and .in_charge and .devices[0].name == "rxe0"
		and (.trials | map(.memmon)) == ["seen", "seen", "seen", "seen"]
		and .trials.munmap["stock memhooks"] == "seen"
		and .trials["mremap-onto"]["stock memhooks"] == "stale"
		and .trials["shmat-remap"]["stock userfaultfd"] == "stale"
		and (.findings | all(startswith("stock")))'
}

memmon_is_safe() {
	ends 0 fi_memmon check --require device,default
	grep 'verified by RDMA read' out
	(($(grep -c ' seen  *seen$' out) > 20))
}

plain_verbs() {
	names_the_planted plant device
	holds trace 'map(select(.errno | not).event) | contains(["ibv_create_cq_ex", "ibv_create_qp_ex"])
		and index("ibv_reg_mr_iova")'
	holds trace 'map(select(.errno).event) | contains(["ibv_import_mr", "ibv_rereg_mr"])'
}

stat_finds_the_unprotected() {
	FI_PROVIDER_PATH=/nowhere reread wait >result &
	await test -s result
	fi_memmon stat >out || true
	kill $!
	grep "without this memmon: pid $!\$" out
}

check 'stat names a process that runs without memmon' stat_finds_the_unprotected
check 'check --stock finds the stale reads of the stock monitors' stock_reads_stale
check 'check finds memmon safe' memmon_is_safe
if [[ -x $programs/plant ]]; then
	check 'the trace names the planted registrations' plain_verbs
	tracing=(--trace job-trace)
else
	skip 'the verbs trace' 'built without libibverbs, or with one too old for the test'
fi
if [[ ! -x $programs/linger ]]; then
	skip 'Open MPI ranks' 'built without Open MPI'
	exit
fi

stat_agrees_with_the_kernel() {
	await test -L still
	ends 0 fi_memmon stat --json
	cp out live
	rdma -j resource show mr | jq -c 'flatten | group_by(.pid)
		| map([.[0].pid, length, (map(.mrlen) | add)])' >kernel
	holds live ".[0].processes | map(.rank) == [0, 1] and all(.hits > 0 and .regions > 0)
		and (map([.pid, .regions, .region_bytes]) | sort) == $(<kernel)"
}

# rxm's buffers are registered past the cache, and are gone when the report is written.
pinned_is_the_kernels() {
	local pid bytes
	pid=$(jq '.processes[0].pid' live)
	bytes=$(awk '$1 == "VmPin:" { print $2 * 1024 }' "/proc/$pid/status")
	holds live ".[0].processes[0].vm_pin >= $bytes and $bytes > 2097152"
	echo "$bytes" >vm-pin
}

peak_outlasts_the_buffers() {
	holds rank-0 ".[0].vm_pin >= 0.95 * $(<vm-pin)"
	ends 0 fi_memmon report rank-0 rank-1
	grep -E '^pinned +[0-9.]+ MiB .*VmPin' out
}

run_summarises() {
	cat job-output
	((job_status == 0))
	holds summary ".[0] | .total.hits == $(jq .total.hits live) and (.total.invalidated | add) >= 4
		and (.processes | map(.rank) == [0, 1]
			and all(.symbols.munmap.owner | startswith(\"libopen-pal\")))"
}

reports_merge() {
	ends 0 fi_memmon report --json rank-0 rank-1
	holds out ".[0].total == $(jq .total summary)"
}

ranks_are_traced() {
	holds job-trace 'map(select(.event == "stale")) | (map(.pid) | unique | length) == 2
		and all(.length == 1048576 and (.library | contains("libfabric.so")))'
}

env -u FI_PROVIDER_PATH FI_MEMMON_REPORT=rank-%r fi_memmon run --json -o summary "${tracing[@]}" \
	-- "${mpi_command[@]}" "$programs/linger" "$PWD" >job-output 2>&1 &
check 'stat agrees with rdma resource show mr' stat_agrees_with_the_kernel
check "stat has the kernel's VmPin" pinned_is_the_kernels
touch go
wait $!
job_status=$?
check 'run summarises the ranks of mpirun' run_summarises
check 'their reports merge to the same' reports_merge
check 'and keep the peak of VmPin' peak_outlasts_the_buffers
if ((${#tracing[@]})); then
	check 'their trace blames the cache' ranks_are_traced
fi
