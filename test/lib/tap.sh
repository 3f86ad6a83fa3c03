# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For test scripts, which print TAP. MEMMON_BUILD names the build folder, MEMMON_SOURCE the tree.

scratch=$(mktemp -d)

# A script cannot know its plan, so this line says that it ran to its end. It may leave early only
# with "exit" straight after a skip.
end_of_suite='# end of suite'

end_suite() {
	local status=$? last=$BASH_COMMAND
	rm -rf "$scratch"
	if ((status == 0)) && [[ $last != exit* || ${skipped_last:-} ]]; then
		echo "$end_of_suite"
	fi
}
trap end_suite EXIT

# check NAME COMMAND...: passes if the command succeeds, and shows its output if not.
# A function runs with errexit, so each of its lines is an assertion.
check() {
	local name=$1 status
	skipped_last=
	shift
	(
		set -eo pipefail
		"$@"
	) >"$scratch/check.log" 2>&1
	status=$?
	if ((status == 0)); then
		echo "ok - $name"
	else
		echo "not ok - $name"
		tail -n 40 "$scratch/check.log" | sed 's/^/# /'
	fi
}

skip() {
	skipped_last=yes
	echo "ok - $1 # SKIP $2"
}

# suite LABEL COMMAND...: runs a program that prints TAP, and puts the label before each name.
suite() {
	local label=$1 log=$scratch/suite.log status count
	skipped_last=
	shift
	"$@" >"$log" 2>&1
	status=$?
	count=$(grep -acE '^(not )?ok ' "$log")
	sed -E -e "/^(1[.][.][0-9]+|$end_of_suite)$/d" \
		-e "s|^(not )?ok - |&$label: |" -e t -e 's/^(# )?/# /' "$log"
	if grep -q '^not ok' "$log"; then
		return
	elif ((status != 0)); then
		echo "not ok - $label: exit status $status"
	elif ! grep -qxF -e "1..$count" -e "$end_of_suite" "$log"; then
		echo "not ok - $label: ended early"
	fi
}
