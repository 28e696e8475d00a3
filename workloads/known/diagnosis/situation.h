/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A scene that has a fault and, with FIXED=1 in its environment, the fix for that fault and no other change.
 */
#ifndef SITUATION_H
#define SITUATION_H

#include "../findings/scene.h"

#define CACHE_LINE __attribute__((aligned(128)))

static int is_fixed;

__attribute__((constructor)) static void choose_side(void)
{
	is_fixed = getenv("FIXED") != NULL;
}

#endif
