#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Builds what launchers.sh installs in the guest: a package, and a tree for /opt/memmon.
set -euo pipefail
folder=$MEMMON_BUILD/launchers
rm -rf "$folder"
"$MEMMON_SOURCE/ci/package" "$folder"
meson setup "$folder/build" "$MEMMON_SOURCE" --prefix /opt/memmon --libdir lib -Dtests=disabled
DESTDIR=$folder meson install -C "$folder/build"
