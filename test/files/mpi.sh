#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs in the guest. Open MPI jobs send from buffers that are mapped from files, and must make no
# more registrations with memmon than on stock libfabric.
#
#   mpi.sh c|bypassing|fortran|python...
#
# The last two need the packages gfortran, python3-mpi4py and python3-numpy.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"
source=$MEMMON_SOURCE/test/files built=$MEMMON_BUILD/test/files

# job KINDS PRELOAD PROGRAM [ARGUMENT...]: without root's capabilities, which open any mapped file.
job() {
	setpriv --bounding-set=-all "${mpi_command[@]}" -x "LD_PRELOAD=$built/libexchange.so $2" \
		"${@:3}" | tee "$scratch/job" >&2
	[[ $(grep -cE ': [1-9][0-9]* registrations, 0 wrong$' "$scratch/job") == "$1" ]]
	sed -nE 's/(.*): ([0-9]+) registrations.*/\2 \1/p' "$scratch/job"
}

compare() {
	local ours theirs kind
	FI_MEMMON_SOURCES=off job "$@" >"$scratch/stock"
	FI_MEMMON_REPORT=stderr job "$@" >"$scratch/memmon" 2>"$scratch/report"
	cat "$scratch/report"
	grep -qE '"hits": ?[1-9]' "$scratch/report"
	while read -r ours kind && read -r theirs _ <&3; do
		echo "# $kind: $ours registrations, $theirs on stock" >>"$scratch/counts"
		((ours <= theirs))
	done <"$scratch/memmon" 3<"$scratch/stock"
}

fortran() {
	mpifort "$source/buffers.f90" "$built/libexchange.so" -o "$scratch/fortran"
	compare 2 '' "$scratch/fortran"
}

mkdir "$scratch/huge"
mount -t hugetlbfs huge "$scratch/huge"
for language; do
	: >"$scratch/counts"
	case $language in
	c) run=(compare 11 '' "$built/buffers" "$scratch/huge") ;;
	bypassing) run=(compare 11 "$MEMMON_BUILD/test/libinline.so" "$built/buffers" "$scratch/huge") ;;
	fortran) run=(fortran) ;;
	python) run=(compare 4 '' /usr/bin/python3 "$source/buffers.py") ;;
	*) run=(false) ;;
	esac
	check "buffers in files, $language: right data, and no more registrations than stock" "${run[@]}"
	cat "$scratch/counts"
done
umount "$scratch/huge"
