# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# For test scripts, which print TAP. MEMMON_BUILD names the build folder, MEMMON_SOURCE the tree.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# check NAME COMMAND...: passes if the command succeeds, and shows its output if not.
# A function runs with errexit, so each of its lines is an assertion.
check() {
	local name=$1 status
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
	echo "ok - $1 # SKIP $2"
}

# suite LABEL COMMAND...: runs a program that prints TAP, and puts the label before each name.
suite() {
	local label=$1 status
	shift
	"$@" >"$scratch/suite.log" 2>&1
	status=$?
	sed -E -e "s|^(not )?ok - |&$label: |" -e t -e 's/^(# )?/# /' "$scratch/suite.log"
	if ((status != 0)) && ! grep -q '^not ok' "$scratch/suite.log"; then
		echo "not ok - $label: exit status $status"
	fi
}
