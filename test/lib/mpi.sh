# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Two Open MPI ranks on this machine, talking through libfabric's verbs provider.

# rxm sizes its queues by the universe, and its default is more than Soft-RoCE allows.
mpi_command=(env FI_UNIVERSE_SIZE=4 mpirun --allow-run-as-root --oversubscribe -n 2
	--mca btl self --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs)

# mpi_job PROGRAM [ARGUMENT...]
mpi_job() {
	"${mpi_command[@]}" "$@"
}
