#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Follows the README and the manual as an administrator would, with real ranks over real verbs.
# It builds as the README says, and calls itself in the guest with the staged installation.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"
unset FI_PROVIDER_PATH FI_MEMMON_FILES
PATH=${PATH#"$MEMMON_BUILD/prov:"}

readme() {
	sed -n '/^## Install and use/,/^```$/p' "$MEMMON_SOURCE/README.md" | sed '1,/^```sh/d; $d'
}

# A folder "build" is there already, as after ci/demo.
stage() {
	mkdir -p tree/build
	cp -r "$MEMMON_SOURCE"/{ci,include,man,monitor,prov,meson.build,meson_options.txt} tree
	(cd tree && readme | grep ^meson | DESTDIR=$scratch/stage bash -e)
	[[ $(ls stage) == opt ]]
	link_embedded embedded "$programs/libreread.a"
	strip -o stripped embedded
	echo 'void *fi_prov_ini(void) { return 0; }' | cc -shared -x c - -o libefa-fi.so
}

if (($# == 0)); then
	check "the README's commands build and install" stage
	suite rollout "$MEMMON_SOURCE/ci/guest" -c 1 "$MEMMON_SOURCE/test/install/rollout.sh" "$scratch"
else
	staged=$1
	cp -r "$staged/stage/opt" /
	cp "$MEMMON_BUILD/test/mpi/churn" app
	use_two_nodes
	PATH=/opt/memmon/bin:$PATH
	# shellcheck source=test/install/rollout-guest.sh
	. "$MEMMON_SOURCE/test/install/rollout-guest.sh"
fi
