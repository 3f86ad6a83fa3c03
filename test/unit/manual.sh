#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The manual's table of what is cached is the policy's. To renew it, paste policy-table's output.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"

table_agrees() {
	sed -n '/^\.\\" table: policy$/,/^\.TE$/p' "$MEMMON_SOURCE/man/fi_memmon.7" | tail -n +2 |
		diff - <("$MEMMON_BUILD/test/unit/policy-table")
}

check 'the manual has the table of the policy' table_agrees
