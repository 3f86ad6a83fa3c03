/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

/* Waits until each release that has returned to its caller is counted, and told to the observer. */
__attribute__((visibility("default"))) void memmon_private_flush(void);
