#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs in the guest, and judges by RDMA read: verbs.sh PART
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"
cd "$MEMMON_BUILD/test" || exit

# The guests' kernels are too old for these two releases.
newer=('!*/madvise-guard' '!*/process_madvise')

stock_is_wrong() {
	{ FI_MEMMON_SOURCES=off mpi_job mpi/churn || true; } | grep -E '^[1-9][0-9]* of 20 messages'
}

memmon_is_right() {
	FI_LOG_LEVEL=info FI_LOG_PROV=memmon mpi_job mpi/churn >"$scratch/job" 2>&1
	grep '^0 of 20 messages' "$scratch/job"
	[[ $(grep -cE 'so far: [1-9][0-9]* hits, .* [1-9][0-9]* reports' "$scratch/job") == 2 ]]
}

# The job of ci/demo.
sums_are_mended() {
	{ FI_MEMMON_SOURCES=off "${mpi_with_ucx[@]}" mpi/sums || true; } | grep -E '^[1-9][0-9]* of 20'
	"${mpi_with_ucx[@]}" mpi/sums | grep '^0 of 20 results'
}

case $1 in
sources)
	suite releases cache/releases "${newer[@]}"
	suite import cache/import
	suite keys guest/keys
	suite "verbs' own cache" env FI_MEMMON_CACHE=provider cache/releases '*/auto*/m*' "${newer[@]}"
	suite data files/data '*/discard_is_seen/auto+bypassing*' '*/array_across_*'
	suite harm bypass/harm '*/a_file_*'
	suite files files/changes '*huge*' '*/by_another_process/auto/memfd'
	suite 'fork safety' env RDMAV_FORK_SAFE=1 cache/releases '*/auto*/m*' "${newer[@]}"
	;;
company)
	suite company cache/company
	;;
clients)
	check 'Open MPI delivers wrong data without memmon' stock_is_wrong
	check 'Open MPI is right with memmon, which hits and gets its reports' memmon_is_right
	check 'sums of arrays from malloc() are wrong without memmon, and right with it' sums_are_mended
	suite 'around MPI' mpi/around
	suite allocators "$MEMMON_SOURCE/test/cache/allocators.sh" cache/allocator
	;;
old-kernel)
	suite overlayfs bypass/code 'overlay/*'
	suite releases cache/releases '*/auto*' '*/userfaultfd/munmap*' "${newer[@]}"
	suite keys guest/keys '*/read_only_*'
	suite kernel api/kernel '!*/huge_pages_stay_huge/*d+bypassing'
	suite descriptors api/descriptors
	suite kinds api/kinds '!*no-query*'
	suite company cache/company '!*/no_writable_code/*' '!*/patchers/*/-*'
	;;
oldest-kernel)
	# This kernel copies a pinned page after mprotect(), and has no count of events in flight.
	suite releases cache/releases '*/auto*/munmap' '*/auto+bypassing/inline-munmap'
	suite data files/data '*/reload_*/auto' '*/reload_*/auto+bypassing'
	suite files files/changes '*/auto/hugetlbfs' '*/auto/overlay' '*/one_page_of_many/auto'
	suite overlayfs bypass/code 'overlay/*'
	suite mprotect bypass/kind '*/inline_mprotect_*'
	suite keys guest/keys '*/read_only_*'
	suite copies guest/copies '*/auto/*' '*/auto' '*/auto+bypassing/mprotect'
	;;
esac
