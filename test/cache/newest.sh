#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Runs the cases that depend on how libfabric purges under its newest release, which ci/test fetches.
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
library=${XDG_CACHE_HOME:-$HOME/.cache}/memmon/conda/libfabric-2.6.0/lib/libfabric.so.1

if [[ ! -e $library ]]; then
	skip 'libfabric 2.6.0' 'not installed; it needs micromamba'
	exit
fi
# Not LD_PRELOAD, which would come before a sanitizer's runtime; nor the whole folder.
ln -s "$library" "$(dirname "$library")"/lib*.so* "$scratch" 2>/dev/null
rm -f "$scratch"/lib{asan,tsan,ubsan,gcc_s,stdc++}.so*
for name in purge registrations bounds import; do
	suite 'libfabric 2.6.0' env LD_LIBRARY_PATH="$scratch" "$MEMMON_BUILD/test/cache/$name-standin"
done
