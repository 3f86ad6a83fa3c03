#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# Help, versions and bad arguments.
# shellcheck source=test/command/lib.sh
. "$MEMMON_SOURCE/test/command/lib.sh"

every_command_has_help() {
	local command
	for command in '' check run stat report; do
		ends 0 fi_memmon $command --help
		grep -q "^Usage: fi_memmon $command" out
	done
	ends 0 fi_memmon --version
	grep -qE '^fi_memmon [0-9]+\.[0-9]+\.[0-9]+$' out
}

the_manual_has_every_option_and_name() {
	local word command
	FI_MEMMON_REPORT=one subject open use
	for command in check run stat report; do
		fi_memmon $command --help
	done | grep -oE -- '--[a-z]+' >words
	jq -r 'keys[], (.declined, .invalidated | keys[])' one >>words
	grep -ohP '(mm_(finding|note)\(\s*|is_required\("[a-z]+"\), |code = )"\K[a-z_]+' "$MEMMON_SOURCE"/prov/tool/check/*.c >>words
	while read -r word; do
		sed 's/\\-/-/g' "$MEMMON_SOURCE/man/fi_memmon.1" | grep -c -- "$word" ||
			{ echo "$word is missing" && false; }
	done <words
}

lost_output_is_an_error() {
	ends 2 sh -c 'fi_memmon --version >/dev/full'
	grep -q 'No space left' err
}

check 'every command has help' every_command_has_help
check 'the manual has every option and name' the_manual_has_every_option_and_name
check 'lost output is an error' lost_output_is_an_error
check 'no command' refused 2 'name a command'
check 'unknown command' refused 2 '"stats" is not a command' stats
check 'unknown option' refused 2 '--jsno is not an option' stat --jsno
check 'unknown letter' refused 2 '-x is not an option' report -xj file
check 'missing value' refused 2 '--trace needs a value' run --trace
check 'run without a program' refused 2 'needs a command' run --
check 'report without a file' refused 2 'needs the files' report
check 'two jobs' refused 2 '--job can be given only once' report -J 1 --job 2 file
check 'bad pid' refused 2 '"12x" is not a pid' stat 12x
check 'two pids' refused 2 'one pid at most' stat 1 2
check 'bad interval' refused 2 '"nan" is not an interval' stat -i nan
check 'bad count' refused 2 '"0" is not a count' stat -c 0
check 'unknown code' refused 2 '"stail" is not the code' check --accept stale,stail -a hung
check 'unknown requirement' refused 2 '"card" cannot be required' check --require card
check 'unknown release' refused 2 '"unmap"' check unmap
