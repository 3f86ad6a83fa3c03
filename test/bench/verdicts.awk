# SPDX-License-Identifier: BSD-2-Clause
# Reads lines of "ROUND CASE MONITOR ROW VALUE", then the targets, and prints medians and verdicts.

function median(values, count,    i, j, moved) {
	for (i = 2; i <= count; i++) {
		moved = values[i]
		for (j = i; j > 1 && values[j - 1] > moved; j--)
			values[j] = values[j - 1]
		values[j] = moved
	}
	return (values[int((count + 1) / 2)] + values[int(count / 2) + 1]) / 2
}

function figure(name,    round, values) {
	for (round = 1; round <= rounds; round++)
		values[round] = measured[round, name]
	return median(values, rounds)
}

function print_table(name,    m, r, key) {
	printf "\n%-28s", name
	for (m = 1; m <= monitor_count[name]; m++)
		printf "%13s", monitors[name, m]
	for (r = 1; r <= row_count[name]; r++) {
		printf "\n  %-26s", rows[name, r]
		for (m = 1; m <= monitor_count[name]; m++) {
			key = name "/" monitors[name, m] "/" rows[name, r]
			printf figure(key) < 10 ? "%13.2f" : "%13.0f", figure(key)
			if (rows[name, r] ~ /cached$/ && monitors[name, m] != "none" && figure(key) != 1)
				uncached = uncached " " key
		}
	}
	print ""
}

FILENAME == ARGV[1] {
	rounds = $1
	measured[$1, $2 "/" $3 "/" $4] = $5
	if (!seen[$2]++)
		cases[++case_count] = $2
	if (!seen[$2, "monitor", $3]++)
		monitors[$2, ++monitor_count[$2]] = $3
	if (!seen[$2, "row", $4]++)
		rows[$2, ++row_count[$2]] = $4
	next
}

FNR == 1 {
	printf "Medians of %d rounds; times in nanoseconds.\n", rounds
	for (c = 1; c <= case_count; c++)
		print_table(cases[c])
	print ""
}

/^[0-9]/ {
	description = $6
	for (i = 7; i <= NF; i++)
		description = description " " $i
	if (!((1, $2) in measured) || ($4 != "." && !((1, $4) in measured))) {
		printf "%-66s not measured\n", description
		next
	}
	for (round = 1; round <= rounds; round++) {
		below = $4 == "." ? 1 : measured[round, $4] + measured[round, $5]
		ratios[round] = (measured[round, $2] - measured[round, $3]) / below
	}
	value = median(ratios, rounds)
	targets++
	missed += value > $1
	printf "%-66s %11.2f  limit %-8s%s\n", description, value, $1, (value > $1 ? "MISSED" : "")
}

END {
	if (uncached)
		print "not cached:" uncached
	printf "%d of %d targets missed\n", missed, targets
	exit missed || uncached
}
