/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A sparse array of bytes, behind one mutex or one reader/writer lock. As on a disk, requests that run at
 * the same time must not overlap, unless all of them read. Every range must lie within the array.
 */
#ifndef ARC_SPARSE_H
#define ARC_SPARSE_H

#include "arc_port.h"

#define SPARSE_PAGE_SIZE 32768

struct sparse;

struct sparse_stats {
	u64 bytes;
	/* Requests that began under the shared lock and were done again under the exclusive one. */
	u64 restarts;
};

struct sparse *sparse_create(u64 size, bool use_rwlock);
void sparse_destroy(struct sparse *sparse);
void sparse_read(struct sparse *sparse, u64 offset, void *into, u64 length);
/* Fails, with a part of the range written, when memory runs out. */
bool sparse_write(struct sparse *sparse, u64 offset, const void *data, u64 length);
/* Zeroes the range, and frees the pages that it covers whole. */
void sparse_trim(struct sparse *sparse, u64 offset, u64 length);
struct sparse_stats sparse_stats(const struct sparse *sparse);

#endif
