// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* /dev/lockscope_arc: a sparse disk in shared memory, read and written through the cache. */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>
#include <linux/uio.h>

#include "device.h"

#define WRITER_STRIPES 256

static struct arc_disk disk __read_mostly;
static struct file *backing __read_mostly;
/* A write of part of a block reads the rest first, so writers of one block take turns. */
static struct mutex writer_locks[WRITER_STRIPES];

/* The part of a request that lies in one block. */
struct piece {
	struct arc_id id;
	enum arc_type type;
	u32 offset, length;
};

static int hold_block(const struct piece *piece, struct arc_block **block)
{
	enum arc_outcome outcome = arc_hold(disk.cache, &piece->id, piece->type, disk.block_size, block);
	loff_t at = piece->id.address;
	bool loaded;

	if (outcome != ARC_MISS)
		return outcome == ARC_HIT ? 0 : -ENOMEM;
	loaded = kernel_read(backing, arc_contents(*block), disk.block_size, &at) == disk.block_size;
	arc_end_io(disk.cache, *block, loaded);
	if (loaded)
		return 0;
	arc_release(disk.cache, *block);
	return -EIO;
}

static int read_piece(const struct piece *piece, struct iov_iter *to)
{
	struct arc_block *block;
	int error = hold_block(piece, &block);

	if (error)
		return error;
	if (copy_to_iter(arc_contents(block) + piece->offset, piece->length, to) != piece->length)
		error = -EFAULT;
	arc_release(disk.cache, block);
	return error;
}

static int fill_dirty(const struct piece *piece, struct arc_block *dirty, struct iov_iter *from)
{
	if (piece->length < disk.block_size) {
		struct arc_block *old;
		int error = hold_block(piece, &old);

		if (error)
			return error;
		memcpy(arc_contents(dirty), arc_contents(old), disk.block_size);
		arc_release(disk.cache, old);
	}
	return copy_from_iter_full(arc_contents(dirty) + piece->offset, piece->length, from) ? 0 : -EFAULT;
}

static int write_piece(const struct piece *piece, struct iov_iter *from)
{
	struct mutex *turn = &writer_locks[piece->id.address / disk.block_size % WRITER_STRIPES];
	struct arc_block *dirty = arc_new_dirty(disk.cache, piece->type, disk.block_size);
	loff_t at = piece->id.address;
	int error;

	if (!dirty)
		return -ENOMEM;
	mutex_lock(turn);
	error = fill_dirty(piece, dirty, from);
	if (!error) {
		arc_begin_write(disk.cache, dirty, &piece->id);
		if (kernel_write(backing, arc_contents(dirty), disk.block_size, &at) != disk.block_size)
			error = -EIO;
		arc_end_io(disk.cache, dirty, !error);
	}
	mutex_unlock(turn);
	arc_release(disk.cache, dirty);
	return error;
}

static ssize_t arc_device_transfer(struct kiocb *request, struct iov_iter *buffer)
{
	bool writing = iov_iter_rw(buffer) == WRITE;
	ssize_t done = 0;
	int error = 0;

	if (writing && iov_iter_count(buffer) && request->ki_pos >= disk.size)
		return -ENOSPC;
	while (iov_iter_count(buffer) && request->ki_pos < disk.size && !fatal_signal_pending(current)) {
		struct piece piece = {.offset = request->ki_pos & (disk.block_size - 1)};

		piece.id.address = request->ki_pos - piece.offset;
		piece.type = piece.id.address < disk.metadata_size ? ARC_METADATA : ARC_DATA;
		piece.length = min_t(size_t, disk.block_size - piece.offset, iov_iter_count(buffer));
		error = writing ? write_piece(&piece, buffer) : read_piece(&piece, buffer);
		if (error)
			break;
		request->ki_pos += piece.length;
		done += piece.length;
		cond_resched();
	}
	return done ? done : error;
}

static loff_t arc_device_seek(struct file *file, loff_t offset, int whence)
{
	return fixed_size_llseek(file, offset, whence, disk.size);
}

/* Every write has gone through already. */
static int arc_device_sync(struct file *file, loff_t start, loff_t end, int data_only)
{
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.read_iter = arc_device_transfer,
	.write_iter = arc_device_transfer,
	.llseek = arc_device_seek,
	.fsync = arc_device_sync,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &operations,
	.mode = 0600,
};

int arc_device_start(const struct arc_disk *wanted)
{
	int error;

	disk = *wanted;
	for (int i = 0; i < WRITER_STRIPES; i++)
		mutex_init(&writer_locks[i]);
	backing = shmem_file_setup(KBUILD_MODNAME, disk.size, VM_NORESERVE);
	if (IS_ERR(backing))
		return PTR_ERR(backing);
	backing->f_flags |= O_LARGEFILE | O_NOATIME;
	error = misc_register(&device);
	if (error)
		fput(backing);
	return error;
}

void arc_device_stop(void)
{
	misc_deregister(&device);
	fput(backing);
}
