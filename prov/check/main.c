// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "cmd/cli.h"
#include "cmd/places.h"
#include "fabric.h"

int main(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], MM_ASK_DEFAULT) != 0)
		mm_refuse("this program is a part of fi_memmon");
	mm_fabric_print_default();
	return MM_EXIT_GOOD;
}
