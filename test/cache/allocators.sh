#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs a program over each allocator, set to purge at once: allocators.sh PROGRAM
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"

while read -r library settings; do
	if [[ $(LD_PRELOAD=$library env true 2>&1) ]]; then
		skip "$library" 'not installed'
		continue
	fi
	# shellcheck disable=SC2086
	suite "$library" env LD_PRELOAD="$library" $settings "$1"
done <<-'EOF'
	libc.so.6 MALLOC_TRIM_THRESHOLD_=0 MALLOC_TOP_PAD_=0
	libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0,tcache:false
	libmimalloc.so.2 MIMALLOC_PAGE_RESET=1 MIMALLOC_RESET_DECOMMITS=1 MIMALLOC_DECOMMIT_DELAY=0
	libtcmalloc_minimal.so.4 TCMALLOC_AGGRESSIVE_DECOMMIT=true TCMALLOC_RELEASE_RATE=1000
EOF
