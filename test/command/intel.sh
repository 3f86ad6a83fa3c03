#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Intel MPI's jobs start, over TCP, and have the plugin. ci/matrix runs them over verbs.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"
# shellcheck source=test/lib/mpi.sh
. "$MEMMON_SOURCE/test/lib/mpi.sh"

intel=${XDG_CACHE_HOME:-$HOME/.cache}/memmon/conda/impi_rt-2021.17.0
if [[ ! -d $intel ]]; then
	skip 'Intel MPI' 'not installed; it needs micromamba'
	exit
fi
unset FI_PROVIDER_PATH
export FI_PROVIDER=tcp FI_TCP_IFACE=lo I_MPI_FABRICS=ofi I_MPI_PIN=off FI_MEMMON_REPORT=reports
mpiexec=$intel/bin/mpiexec
program=(-n 2 "$intel/bin/IMB-MPI1" PingPong -msglog 0:1 -iter 1)
write_modules "$intel/lib"

# starts COMMAND...: both ranks run, and each has the plugin.
starts() {
	rm -f reports
	ends 0 timeout 120 "$@"
	grep 'All processes entering MPI_Finalize' out
	holds reports 'map(.rank) | sort == [0, 1]'
}

under_run() {
	starts fi_memmon run -- "$mpiexec" "${program[@]}"
	FI_MEMMON_SOURCES=off starts fi_memmon run -- "$mpiexec" "${program[@]}"
	FI_PROVIDER_PATH=$intel/lib:/usr/lib64/libfabric starts fi_memmon run -- "$mpiexec" "${program[@]}"
}

beside_options() {
	starts fi_memmon run -- "$mpiexec" -genv FI_PROVIDER_PATH "$intel/lib" "${program[@]}"
	starts fi_memmon run -- "$mpiexec" -genvlist FI_PROVIDER,I_MPI_FABRICS "${program[@]}"
	starts fi_memmon run -- "$mpiexec" -genvnone -genv FI_PROVIDER tcp "${program[@]}"
}

under_modules() {
	load_modules "$@"
	starts "$mpiexec" "${program[@]}"
}

providers() {
	LD_LIBRARY_PATH=$intel/lib FI_PROVIDER='' "$@" "$intel/bin/libfabric/fi_info" -l | grep ':$'
}

same_providers() {
	local folder
	mkdir few && ln -s "$intel/lib/libtcp-fi.so" few
	for folder in "$intel/lib" "$PWD/few"; do
		export FI_PROVIDER_PATH=$folder
		diff <(providers env && echo memmon:) <(providers fi_memmon run)
	done
}

# The advice is followed. Intel's libmpi.so does not link the libfabric that it loads.
advice_is_right() {
	local advised
	(($# == 0)) || export FI_PROVIDER_PATH=$1
	ends 1 fi_memmon check --json --program "$intel/bin/IMB-MPI1" munmap
	holds out ".[0] | .finding_codes == [\"program_not_default\"] and (.program.libfabric
		| length == 1 and .[0].in_charge_under_run and (.[0].path | startswith(\"$intel\")))"
	advised=$(jq -r '.findings[0] | sub(".* set "; "")' out)
	[[ $advised == FI_PROVIDER_PATH=*${1:-} ]]
	starts env "$advised" "$mpiexec" "${program[@]}"
	ends 0 env "$advised" fi_memmon check --program "$intel/bin/IMB-MPI1" munmap
}

also 'a job starts under "run", with or without a path' under_run
also "a job starts beside mpiexec's own options" beside_options
also "a job starts under memmon's module alone" under_modules memmon
also "a job starts with Intel's module first" under_modules intel memmon
also "a job starts with memmon's module first" under_modules memmon intel
also '"run" adds memmon to the providers, and changes no other' same_providers
also "check's advice works without a path" advice_is_right
also "check's advice keeps the user's path" advice_is_right "$intel/lib"
finish
