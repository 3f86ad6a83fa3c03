/* SPDX-License-Identifier: BSD-2-Clause */
/* What this node offers, and what memmon makes of it. */
#pragma once

#include "tool/cli.h"

/* Enables the plugin for our children, and returns the result of "check" without its trials. */
json_t *mm_survey(void);

/* The same, with the trials, for people. */
void mm_survey_print(const json_t *result);
