#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# "fi_memmon run" with a job on several nodes. The ranks run on the stand-in for libibverbs.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

ours=$(realpath "$MEMMON_BUILD/prov")
export FI_PROVIDER_PATH=/nowhere
unset FI_MEMMON_FILES
mkdir launchers
for name in srun mpiexec; do
	printf '#!/bin/sh\necho "$*"\n' >launchers/$name && chmod +x launchers/$name
done

# becomes ARGUMENTS LAUNCHER ARGUMENT...: the launcher gets these arguments.
becomes() {
	PATH=$scratch/../launchers:$PATH ends 0 fi_memmon run -- "${@:2}"
	[[ $(sed s/,MEMMON_RUN_RECORDS//g out) == "$1" ]]
}

lists_are_extended() {
	becomes '--export=FI_PROVIDER_PATH -p test true --export=A' srun --export=NONE -p test true --export=A
	FI_MEMMON_CUDA=on becomes '--export A,FI_PROVIDER_PATH,FI_MEMMON_CUDA true' \
		timeout 9 srun --export A true
	becomes "--export=ALL,FI_PROVIDER_PATH=$ours:/a,B true" srun --export=ALL,FI_PROVIDER_PATH=/a,B true
	becomes '-envlist A,FI_PROVIDER_PATH true -envnone : -envlist=FI_PROVIDER_PATH true' \
		mpiexec -envlist A true -envnone : -envnone true
	becomes "-genv FI_PROVIDER_PATH $ours:/a true" mpiexec -genv FI_PROVIDER_PATH /a true
	becomes "--mca tmpdir /tmp --mca mca_base_env_list A;FI_PROVIDER_PATH=$ours:/a;B true" \
		mpiexec --mca tmpdir /tmp --mca mca_base_env_list 'A;FI_PROVIDER_PATH=/a;B' true
	becomes '-genv A true -genvlist B,FI_PROVIDER_PATH true' mpiexec -genv A true -genvlist B true
	becomes '-q true -envnone' mpiexec -q true -envnone
	becomes '-genv A=1 true -genvlist B' mpiexec -genv A=1 true -genvlist B
	becomes "--mca plm sh --map-by env -x FI_PROVIDER_PATH=$ours:/a true" \
		mpiexec --mca plm sh --map-by env -x FI_PROVIDER_PATH=/a true
	# shellcheck disable=SC2016
	printf '#!/bin/sh\necho "$PMIX_MCA_pmdl_ompi_include_envars"\n' >mpirun && chmod +x mpirun
	[[ $(FI_MEMMON_CUDA=on fi_memmon run ./mpirun -x FI_MEMMON_CUDA=off -x FI_PROVIDER_PATH) == \
		*,FI_PROVIDER_PATH ]]
	[[ $(SRUN_EXPORT_ENV=ALL,FI_PROVIDER_PATH=/a fi_memmon run printenv SRUN_EXPORT_ENV) == \
		"ALL,FI_PROVIDER_PATH=$ours:/a" ]]
	[[ $(SLURM_EXPORT_ENV=NONE fi_memmon run printenv SLURM_EXPORT_ENV) == \
		FI_PROVIDER_PATH,MEMMON_RUN_RECORDS ]]
	[[ $(SLURM_EXPORT_ENV=NONE fi_memmon run --local printenv SLURM_EXPORT_ENV) == NONE ]]
}

# untouched COMMAND...: the command prints the same under "run".
untouched() {
	PATH=$scratch/../launchers:$PATH
	ends 0 fi_memmon run -- "$@"
	"$@" | cmp - out
}

other_words_are_left_alone() {
	untouched printf '%s\n' --log mpirun.log -envnone
	untouched echo srun --export=NONE -x FI_PROVIDER_PATH=/a
	untouched env A=1 timeout 9 echo /usr/bin/mpiexec -genvlist A
	cp ../launchers/srun mpirun-helper
	untouched ./mpirun-helper -envnone
	untouched mpiexec -n 2 -wdir /elsewhere ./only-there -envnone FI_PROVIDER_PATH=/a
	untouched mpiexec -verbose 3d -genvnone
	untouched mpiexec -x A=b,FI_PROVIDER_PATH_TOO=c -genv B FI_PROVIDER_PATH=/a -- -envnone
	untouched mpiexec --launch-agent /my/orted true -x
	untouched srun --mem=4G only-there --export=NONE
	untouched srun -J --export=NONE --export
	untouched mpiexec -genv FI_PROVIDER_PATH
}

# Only Open MPI 4 reads the variable, which would override an agent on the command line.
agents_are_kept() {
	printf '#!/bin/sh\nenv | grep _agent= || true\n' >mpirun && chmod +x mpirun
	[[ $(fi_memmon run ./mpirun) == OMPI_MCA_orte_orte_launch_agent=env\ *\ orted ]]
	[[ $(fi_memmon run ./mpirun --launch-agent 'my agent') == *\ my\ agent ]]
	[[ $(fi_memmon run ./mpirun --mca orte_launch_agent mine) == *\ mine ]]
	OMPI_MCA_orte_launch_agent=mine fi_memmon run ./mpirun | grep '^OMPI_MCA_orte_orte.* mine$'
	[[ -z $(fi_memmon run sh -c './mpirun --launch-agent mine') ]]
}

# carried MPIRUN_OPTION...: both ranks get memmon, its settings, and the user's variable.
carried() {
	use_two_nodes
	# shellcheck disable=SC2016
	MINE=kept FI_MEMMON_FILES=' off' FI_MEMMON_REPORT='a $b-%r' \
		ends 0 fi_memmon run --shared . --require --json -o summary -- \
		mpirun "$@" -n 2 sh -c 'echo "$MINE" && exec subject open use file'
	[[ $(<out) == $'kept\nkept' ]]
	holds summary ".[0] | .verdict == \"protected\" and .ranks_seen == 2 and .size == 2
		and (.processes | length == 2 and .[1].host == \"nodeb\" and all($counted))"
	[[ -s "a \$b-0" && -s "a \$b-1" && -z $(find . -name 'memmon-*') ]]
}

carried_beside_files() {
	echo 'mca_base_env_list = MINE' >parameters
	OMPI_MCA_mca_base_param_files=$PWD/parameters carried
	echo '-x MINE' >tuning
	carried --tune "$PWD/tuning"
}

says_what_it_saw() {
	use_two_nodes
	ends 0 fi_memmon run mpirun -n 2 subject open use
	grep '^memmon: NOT VERIFIED. Saw 1 of 2 ranks' err
	grep -E '^no report +rank 1$' err
	grep -e '--shared' err
	ends 1 fi_memmon run --require --shared . --local mpirun -n 2 subject open use
	grep '^memmon: NOT VERIFIED. Saw 1 of 2 ranks' err
	ends 1 fi_memmon run --require --shared . \
		mpirun -n 1 subject open use : -n 1 env FI_MEMMON_SOURCES=off subject open use
	grep '^memmon: NOT PROTECTED. Saw 2 of 2 ranks on 2 hosts' err
	grep '^memmon was not used by rank 1 on nodeb' err
}

requirement() {
	ends 1 fi_memmon run --require true
	ends 3 fi_memmon run --require subject open use exit
	ends 0 fi_memmon run --require env FI_MR_CACHE_MAX_COUNT=0 subject open use
	ends 1 fi_memmon run --require env FI_MEMMON_SOURCES=userfaultfd subject open use
	grep 'only partial protection' err
	refused 2 'cannot create a folder in /no/such' run --shared /no/such true
}

also "the launchers' lists of variables are extended" lists_are_extended
also "words that are not a launcher's own are left alone" other_words_are_left_alone
also "the user's launch agent is kept, and no other version gets one" agents_are_kept
also 'the exit status under --require' requirement
if ! command -v mpirun >/dev/null; then
	skip 'two nodes' 'no mpirun here'
elif ! unshare --uts true 2>/dev/null; then
	skip 'two nodes' 'only root can give a node another name'
else
	also 'two nodes, beside -x' carried -x MINE -x FI_PROVIDER_PATH=/theirs
	also 'two nodes, beside mca_base_env_list' carried --mca mca_base_env_list MINE
	also 'two nodes, beside lists in files' carried_beside_files
	also 'ranks that are unseen or unprotected are named' says_what_it_saw
fi
finish
