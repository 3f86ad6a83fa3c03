#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs the cache's cases on verbs' own cache, on libfabric's newest release, which ci/test fetches,
# or on both: setups.sh provider|newest|newest-provider
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
library=${XDG_CACHE_HOME:-$HOME/.cache}/memmon/conda/libfabric-2.6.0/lib/libfabric.so.1
names=(purge registrations bounds import model)
settings=()

if [[ $1 == newest* ]]; then
	if [[ ! -e $library ]]; then
		skip 'libfabric 2.6.0' 'not installed; it needs micromamba'
		exit
	fi
	# Not LD_PRELOAD, which would come before a sanitizer's runtime; nor the whole folder.
	ln -s "$library" "$(dirname "$library")"/lib*.so* "$scratch" 2>/dev/null
	rm -f "$scratch"/lib{asan,tsan,ubsan,gcc_s,stdc++}.so*
	settings+=("LD_LIBRARY_PATH=$scratch")
fi
if [[ $1 == *provider ]]; then
	settings+=(FI_MEMMON_CACHE=provider)
else
	names=(purge import entries keys loading parity unpinning)
fi
for name in "${names[@]}"; do
	suite "$name" env "${settings[@]}" "$MEMMON_BUILD/test/cache/$name-standin"
done
