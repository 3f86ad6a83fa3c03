#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Holds libmemmon's public interface against the released one. After adding to it, record it with:
#   MEMMON_BUILD=$PWD/build MEMMON_SOURCE=$PWD test/install/abi.sh --record
# shellcheck source=test/lib/tap.sh
. "$MEMMON_SOURCE/test/lib/tap.sh"
released=$MEMMON_SOURCE/test/install/libmemmon.abi
library=$MEMMON_BUILD/monitor/libmemmon.so

cat >"$scratch/private" <<-'EOF'
	[suppress_function]
	name_regexp = ^(mm_|memmon_private_)
	drop = yes
EOF

describe() {
	abidw --headers-dir "$MEMMON_SOURCE/include" --drop-private-types --exported-interfaces-only \
		--suppressions "$scratch/private" --no-corpus-path --no-comp-dir-path --no-show-locs \
		--no-elf-needed --no-architecture --short-locs "$library" |
		sed -e "/<elf-symbol name='memmon_private_/d" \
			-e "/<function-decl name='memmon_private_/,/<\/function-decl>/d"
}

unchanged() {
	describe >"$scratch/now.abi"
	abidiff --no-added-syms "$released" "$scratch/now.abi"
}

# Without this, a description that had lost its types would pass for ever.
break_is_noticed() {
	describe | sed "/name='memmon_attr'/s/size-in-bits='256'/size-in-bits='192'/" >"$scratch/broken.abi"
	if abidiff --no-added-syms "$released" "$scratch/broken.abi"; then false; fi
}

only_ours_is_exported() {
	nm -D --defined-only "$library" | awk '$3 !~ /^(memmon_|MEMMON_)/ { print; exit 1 }'
	[[ $(nm -D --defined-only "$MEMMON_BUILD/prov/libmemmon-fi.so" | cut -d ' ' -f 3) == fi_prov_ini ]]
}

few_are_private() {
	(($(nm -D --defined-only "$library" | grep -c ' memmon_private_') <= 16))
}

plugin_needs_little() {
	objdump -p "$library" "$MEMMON_BUILD/prov/libmemmon-fi.so" |
		awk '$1 == "NEEDED" && $2 !~ /^(lib(c|dl|pthread|fabric|Zydis|memmon)[.]so|ld-)/ { print; exit 1 }'
}

if [[ ${1:-} == --record ]]; then
	describe >"$released"
	exit
elif command -v abidw >/dev/null; then
	check 'the ABI is that of the release' unchanged
	check 'an ABI break is noticed' break_is_noticed
else
	skip 'the ABI is that of the release' 'no abidw here'
fi
check 'only the interface is exported' only_ours_is_exported
check 'at most 16 exports are private' few_are_private
check 'the plugin needs only libc, libfabric, Zydis and libmemmon' plugin_needs_little
