#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Other copies and builds of libfabric, and providers that are libraries of their own.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

libdir=$(pkg-config --variable libdir libfabric)
plugin=$MEMMON_BUILD/prov/libmemmon-fi.so
top=$PWD
objects=('-Wl,--whole-archive' "$programs/libsubject-objects.a" '-Wl,--no-whole-archive')

# serves PROGRAM FILE: memmon serves the libfabric in FILE, and check says so beforehand.
serves() {
	ends 0 fi_memmon run --json --require "$1" open use file
	holds err ".[0].processes[0] | $counted and (.libfabric | endswith(\"/$2\"))"
	fi_memmon check --json --program "$1" munmap >result || true
	holds result ".[0].program.libfabric | length == 1 and .[0].in_charge and (.[0].path | endswith(\"$2\"))"
}

embedded() {
	link_embedded embedded "${objects[@]}" -rdynamic
	serves ./embedded embedded
}

stripped() {
	printf '{ ibv_*; rdma_*; _ibv_*; };' >exports
	link_embedded stripped "${objects[@]}" -s -Wl,--dynamic-list=exports
	serves ./stripped stripped
	ends 0 ./stripped open use
	[[ ! -s err ]]
	ends 0 fi_memmon run --json ./stripped tcp
	holds err '.[0].processes[0].protection == "idle"'
	FI_MEMMON_CACHE=provider ends 1 fi_memmon run --require ./stripped open use
	grep '^memmon: not in charge: .*/stripped has a copy of libfabric built in' err
	grep '^memmon: NOT PROTECTED' err
	FI_MEMMON_SOURCES=off ends 0 ./stripped open use
	[[ ! -s err ]]
}

# As a Python wheel does it.
rename_libfabric() {
	LC_ALL=C sed 's/libfabric\.so\.1/libfabricXso.1/' "$libdir/libfabric.so" >libfabricXso.1
}

renamed() {
	rename_libfabric
	cc -o renamed "${objects[@]}" -rdynamic ./libfabricXso.1 -Wl,-rpath,"$PWD"
	serves ./renamed libfabricXso.1
}

two_copies() {
	link_embedded both "${objects[@]}" -rdynamic -Wl,--exclude-libs,libfabric.a
	ends 0 fi_memmon run --require ./both open use load
	FI_MEMMON_CACHE=provider ends 1 fi_memmon run --json --require ./both open use load
	grep '^memmon: not in charge: the process has two copies of libfabric' err
	holds <(grep '^{' err) '.[0].processes[0].role == "second_libfabric"'
}

judges_a_program() {
	env -u FI_PROVIDER_PATH fi_memmon check -j -p "$programs/subject" munmap >result || true
	holds result '.[0] | (.finding_codes | index("program_not_default")) and .program.bypassers == []
		and (.program.libfabric[0] | .in_charge_under_run and (.in_charge | not))'
	cc -o bypassing "${objects[@]}" -lfabric -Wl,--no-as-needed "$MEMMON_BUILD/prov/libmemmon-inline.so"
	fi_memmon check -p ./bypassing munmap >out || true
	grep -E '^  process +bypassing: .*libmemmon-inline.so' out
	ends 1 fi_memmon check -p sh munmap
	grep 'links no libfabric.*\[program_unknown\]' out
	refused 2 'is not an ELF file' check -p "$MEMMON_SOURCE/ci/demo"
	refused 2 'cannot read ./nothing' check -p ./nothing
}

finds_open_mpi_components() {
	fi_memmon check -j -p "$programs/linger" munmap >result || true
	holds result '.[0].program.libfabric | length == 1 and .[0].in_charge'
}

# separate PROVIDER VARIABLE=VALUE...: only memmon's own cache can serve such a provider.
separate() {
	FI_MEMMON_CACHE=provider ends 0 env "${@:2}" fi_info -l
	grep "^memmon: not in charge: $1 is a library of its own" err
}

separate_verbs() {
	export FI_PROVIDER_PATH=$FI_PROVIDER_PATH:+$top/vendor.so
	separate verbs
	ends 0 fi_info -l
	[[ $(<err) != *memmon* ]]
}

# with_efa COMMAND...: on a node that has efa's module.
with_efa() {
	mkdir -p modules/efa
	unshare --mount sh -c 'mount --bind modules /sys/module && exec "$@"' sh "$@"
}

separate_efa() {
	export FI_PROVIDER_PATH=$FI_PROVIDER_PATH:$top/efa
	ends 0 subject open use
	[[ ! -s err ]]
	ends 1 with_efa fi_memmon run --require subject tcp
	grep '^memmon: not in charge: efa is a library of its own' err
	grep '^memmon: NOT PROTECTED' err
	ends 0 with_efa fi_memmon run --require subject open use
	grep -E "^cache +memmon's, for verbs only: efa is a library" err
}

efa_ignores_a_count_of_zero() {
	export FI_MR_CACHE_MAX_COUNT=0
	FI_PROVIDER_PATH=$top/efa ends 1 with_efa fi_memmon run -j --require subject open
	grep '"role":"separate_provider"' err
	ends 0 with_efa fi_memmon run -j subject open
	holds err '.[0].processes[0].role == "monitor"'
}

earlier_import() {
	IMPORTER=$programs/libimporter.so ends 0 fi_memmon run -j --require subject import open use file
	holds err ".[0] | .verdict == \"protected\" and (.processes[0] | .role == \"earlier_import\" and $counted)"
}

# The folder of the plugin is libfabric's default folder, in a namespace of our own.
separate_by_library_path() {
	mkdir upper work && mkdir upper/libfabric && ln -s "$plugin" upper/libfabric
	# shellcheck disable=SC2016
	LD_LIBRARY_PATH=$top/verbs:$MEMMON_BUILD/monitor separate verbs -u FI_PROVIDER_PATH unshare --mount \
		sh -c 'mount -t overlay -o "lowerdir=$PWD/upper:$0" none "$0" && exec "$@"' "$libdir"
}

# loads RESULT BUILD MAJOR MINOR [VARIABLE=VALUE...]: on a node that has /dev/kdreg2.
loads() {
	# shellcheck disable=SC2016
	ends 0 env "${@:5}" unshare --mount sh -c 'mount -t tmpfs none /dev && : >/dev/kdreg2 && exec "$@"' \
		sh "$programs/loader-$2" "$plugin" "$3" "$4"
	[[ $(<out) == "$1"* && ! -s err ]]
}

kdreg2() {
	loads 'stood aside' kdreg2 2 4
	loads 'stood aside' kdreg2 2 4 FI_MR_CACHE_MONITOR=import
	loads 'stood aside' kdreg2 2 0 FI_MR_CACHE_MONITOR=kdreg2
	loads 'stood aside' kdreg2-default 2 0
	loads imported kdreg2 2 3
	loads imported kdreg2 2 0 FI_MR_CACHE_MONITOR=KDREG2
	loads imported kdreg2 2 4 FI_MR_CACHE_MONITOR=memhooks
	loads imported kdreg2 2 4 FI_MEMMON_SOURCES=auto
	loads imported memhooks-default 2 4
	loads imported ordinary 2 6
	loads imported ordinary 2 6 FI_MR_CACHE_MONITOR=kdreg2
	loads 'stood aside' kdreg2 1 22 FI_MR_CACHE_MONITOR=kdreg2
}

kdreg2_without_its_device() {
	[[ -e /dev/kdreg2 || $(FI_MR_CACHE_MONITOR=kdreg2 loader-kdreg2 "$plugin" 2 4) == imported* ]]
}

client_beside_an_idle_plugin() {
	cat >client.c <<-'EOF'
		#include <memmon.h>
		#include <rdma/fabric.h>
		int main(void) {
			struct fi_param *parameters; struct memmon *m; struct memmon_watch *w; int count;
			return fi_getparams(&parameters, &count) || memmon_open(0, &m) || memmon_watch(m, &m, 1, &w);
		}
	EOF
	cc -o client client.c -I"$MEMMON_SOURCE/include" -L"$MEMMON_BUILD/monitor" -lmemmon -lfabric
	LD_PRELOAD=$MEMMON_BUILD/prov/libmemmon-inline.so FI_MEMMON_SOURCES=memhooks ends 0 fi_memmon run -j ./client
	holds err '.[0].processes[0] | .role == "monitor" and .protection == "partial"'
}

too_old() {
	ends 0 loader-ordinary "$plugin" 1 13
	[[ $(<out) == 'stood aside'* ]]
	grep 'not in charge: .* is older than 1.14' err
	ends 0 loader-ordinary "$plugin" 1 14
	[[ $(<out) == imported* ]]
}

read_only_operations() {
	ends 0 loader-ordinary "$plugin" 2 6
	[[ $(<out) == 'imported, bind replaced' && ! -s err ]]
	ends 0 loader-ordinary "$plugin" 2 6 read-only
	[[ $(<out) == 'imported, bind kept' ]]
	grep '^memmon: runtimes cannot import' err
}

mkdir verbs efa
cat >provider.c <<-'EOF'
	#include <rdma/providers/fi_prov.h>
	static void never(void) {}
	struct fi_provider provider = { .fi_version = FI_VERSION(1, 14), .name = NAME,
		.getinfo = (void *)never, .fabric = (void *)never, .cleanup = never };
	struct fi_provider *fi_prov_ini(void) { return 0; }
EOF
for name in verbs efa; do
	# libfabric unloads a provider that it does not take, unless that is forbidden.
	cc -shared -fPIC -DNAME="\"$name\"" provider.c -Wl,-z,nodelete -o $name/lib$name-fi.so
done
cp verbs/libverbs-fi.so vendor.so

also 'a copy that is built in is served' embedded
also 'so is a stripped one' stripped
also 'a renamed library is served' renamed
also 'a second copy is served, or else reported' two_copies
also 'check judges a program' judges_a_program
if [[ -x $programs/linger ]]; then
	also "check finds Open MPI's libfabric" finds_open_mpi_components
fi
also 'separate verbs, as +file' separate_verbs
also 'an earlier import leaves verbs protected' earlier_import
also 'kdreg2 without its device is not relied on' kdreg2_without_its_device
also "a client's own cache counts beside an idle plugin" client_beside_an_idle_plugin
also 'libfabric 1.13 is left alone' too_old
also 'a read-only table of operations is left alone' read_only_operations
if unshare --mount true 2>/dev/null; then
	also 'separate efa matters only with its device' separate_efa
	also 'efa caches although the count is 0' efa_ignores_a_count_of_zero
	also 'separate verbs, through LD_LIBRARY_PATH' separate_by_library_path
	also 'memmon stands aside only for a kdreg2 that libfabric will use' kdreg2
else
	skip 'kdreg2, and LD_LIBRARY_PATH' 'no mount namespace here'
fi
finish
