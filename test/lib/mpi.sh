# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Two Open MPI ranks on this machine, talking through libfabric's verbs provider.

# rxm sizes its queues by the universe, and its default is more than Soft-RoCE allows.
mpi_command=(env FI_UNIVERSE_SIZE=4 mpirun --allow-run-as-root --oversubscribe -n 2
	--mca btl self --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs)
# Open MPI loads its components for UCX by default, but Debian's configuration leaves them out.
# shellcheck disable=SC2034
mpi_with_ucx=("${mpi_command[@]}" --mca osc 'ucx,rdma')

# mpi_job PROGRAM [ARGUMENT...]
mpi_job() {
	"${mpi_command[@]}" "$@"
}

# write_modules FOLDER: memmon's module file for the build tree, and one that names Intel MPI's
# providers in that folder, as Intel's own does.
write_modules() {
	# shellcheck disable=SC2154
	modules=$scratch/modules
	mkdir -p "$modules"
	sed "/^prepend-path FI_PROVIDER_PATH/s|{.*}|{$MEMMON_BUILD/prov}|" \
		"$MEMMON_BUILD/ci/modulefile" >"$modules/memmon"
	printf '#%%Module1.0\nprepend-path FI_PROVIDER_PATH {%s}\n' "$1:/usr/lib64/libfabric" >"$modules/intel"
}

# load_modules NAME...
load_modules() {
	eval "$(MODULEPATH=$modules modulecmd bash load "$@")"
	[[ $FI_PROVIDER_PATH == *"$MEMMON_BUILD/prov"* ]]
}
