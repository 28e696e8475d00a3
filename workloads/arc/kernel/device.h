/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef ARC_DEVICE_H
#define ARC_DEVICE_H

#include "arc.h"

struct arc_disk {
	struct arc *cache;
	u64 size;
	/* Blocks that start below this offset count as metadata. */
	u64 metadata_size;
	u32 block_size;
	/* A write takes one range lock, instead of one for each block. */
	bool lock_whole_range;
};

int arc_device_start(const struct arc_disk *disk);
void arc_device_stop(void);

#endif
