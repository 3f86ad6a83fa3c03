#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The slow cases of the rollout, for ci/matrix to run in the guest: other launchers, and the recipes
# of the manual that test/install/rollout.sh leaves out. MEMMON_CELLS picks cases by a pattern.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"
unset FI_PROVIDER_PATH FI_MEMMON_FILES FI_MEMMON_REPORT
open_mpi_5=$MEMMON_CONDA/openmpi-5.0.11 mpich=$MEMMON_CONDA/mpich-4.3.2
libfabric_2=$MEMMON_CONDA/libfabric-2.6.0
churn=$MEMMON_BUILD/test/mpi/churn
cp "$churn" app
# shellcheck source=/dev/null
. /usr/share/modules/init/bash

# cell NAME NEEDED COMMAND...: NEEDED is a file without which the cell is skipped.
cell() {
	# shellcheck disable=SC2053
	[[ $1 == ${MEMMON_CELLS:-*} ]] || return 0
	if [[ -e $2 ]]; then
		check "$1" "${@:3}"
	else
		skip "$1" "no $2"
	fi
}

# protects HOSTS LAUNCHER...
protects() {
	ends 0 timeout 300 fi_memmon run --shared . --require -- "${@:2}"
	grep -a '^0 of 20 messages' out
	grep "^memmon: protected. Saw 2 of 2 ranks on $1 host" err
}

open_mpi_5() {
	use_two_nodes
	PATH=$open_mpi_5/bin:$PATH protects 2 mpirun "$@" -n 2 "$churn-openmpi-5.0.11"
}

hydra() {
	use_two_nodes
	protects 2 "$mpich/bin/mpiexec" -iface lo -hosts localhost,nodeb -genv FI_PROVIDER verbs,ofi_rxm \
		-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_UNIVERSE_SIZE 4 "$@" -n 2 "$churn-mpich-4.3.2"
}

install_in_opt() {
	[[ -e /opt/memmon ]] || cp -r "$MEMMON_BUILD/launchers/opt" /
	PATH=/opt/memmon/bin:$PATH
}

two_node_recipe() {
	install_in_opt
	use_two_nodes
	follow "$1"
	grep '^0 of 20 messages' out
}

trace_recipe() {
	two_node_recipe trace
	grep 'libfabric.so' out
}

configuration_file() {
	install_in_opt
	mkdir -p "$libfabric_2/etc"
	recipe conf >"$libfabric_2/etc/libfabric.conf"
	LD_LIBRARY_PATH=$libfabric_2/lib "$programs/reread" >result
	echo FI_PROVIDER_PATH=/site >"$libfabric_2/etc/libfabric.conf"
	LD_LIBRARY_PATH=$libfabric_2/lib env -u FI_PROVIDER_PATH fi_memmon run printenv FI_PROVIDER_PATH >path
	rm "$libfabric_2/etc/libfabric.conf"
	[[ $(<path) == */libfabric:/site ]]
	[[ $(<result) == right ]]
	ends 0 fi_memmon report "/var/tmp/memmon-$(id -un).json"
}

# One node, with Slurm's own daemons. They keep running for the later cells.
start_slurm() {
	export SLURM_CONF=$scratch/slurm.conf FI_UNIVERSE_SIZE=4 OMPI_MCA_btl=self OMPI_MCA_pml=cm
	export OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider_include=verbs
	[[ ! -e $SLURM_CONF ]] || return 0
	printf '%s\n' ClusterName=test SlurmctldHost=localhost SlurmUser=root \
		AuthType=auth/munge "AuthInfo=socket=$scratch/munge" MessageTimeout=60 \
		ProctrackType=proctrack/linuxproc MpiDefault=pmix SlurmdParameters=config_overrides \
		"StateSaveLocation=$scratch/state" "SlurmdSpoolDir=$scratch/spool" \
		'NodeName=localhost CPUs=2' 'PartitionName=all Nodes=ALL Default=YES' >"$SLURM_CONF"
	mkdir state spool
	# slurmd insists on cgroups, and would ask systemd for those of version 2.
	mount -t tmpfs none /sys/fs/cgroup
	echo CgroupPlugin=cgroup/v1 >cgroup.conf
	mungekey --keyfile key
	munged --foreground --force --socket "$scratch/munge" --key-file key --seed-file seed \
		--pid-file munged.pid >munged.log 2>&1 &
	await test -S munge
	slurmctld -D >slurmctld.log 2>&1 &
	slurmd -D >slurmd.log 2>&1 &
	await eval 'sinfo -h -o %t | grep -qx idle' || { cat ./*.log && false; }
}

srun_protects() {
	start_slurm
	protects 1 srun "$@" -n 2 ./app
}

# The job's last rank never starts libfabric.
srun_misses_a_rank() {
	start_slurm
	# shellcheck disable=SC2016
	ends 1 fi_memmon run --require -- srun -n 2 sh -c '[ $SLURM_PROCID = 1 ] || exec "$0"' "$programs/reread"
	grep -E '^no report +rank 1$' err
}

package_to_cluster() {
	start_slurm
	PATH=/usr/sbin:/usr/bin:/sbin:/bin
	cp "$MEMMON_BUILD"/launchers/memmon_*.deb .
	follow package
	follow node
	follow program
	FI_MEMMON_SOURCES=memhooks,import follow prolog
	follow cluster
	grep '^0 of 20 messages' out
	grep '^memmon: protected. Saw 2 of 2 ranks' out
}

opt=$MEMMON_BUILD/launchers/opt
cell 'launchers: Open MPI 5, beside -x' "$churn-openmpi-5.0.11" open_mpi_5 -x HOME
cell 'launchers: Open MPI 5, beside a list' "$churn-openmpi-5.0.11" open_mpi_5 --mca mca_base_env_list HOME
cell 'launchers: Hydra' "$churn-mpich-4.3.2" hydra
cell 'launchers: Hydra, beside a list' "$churn-mpich-4.3.2" hydra -genvlist HOME
cell "launchers: the manual's job" "$opt" two_node_recipe job
cell "launchers: the manual's module" "$opt" two_node_recipe module
cell "launchers: the manual's trace" "$opt" trace_recipe
cell "launchers: the manual's libfabric.conf" "$libfabric_2" configuration_file
cell 'launchers: srun' /usr/sbin/slurmd srun_protects
cell 'launchers: srun, beside a list' /usr/sbin/slurmd srun_protects \
	--export=HOME,SLURM_CONF,FI_UNIVERSE_SIZE,OMPI_MCA_btl,OMPI_MCA_pml,OMPI_MCA_mtl,OMPI_MCA_mtl_ofi_provider_include
cell 'launchers: srun, with a rank missing' /usr/sbin/slurmd srun_misses_a_rank
cell 'launchers: srun, from a package to a verified cluster' /usr/sbin/slurmd package_to_cluster
