// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Kernel locks with known answers, for test guests only. Reading a file below /proc/known_locks makes
 * the reader wait, and gives what it measured itself as JSON.
 *
 *	types	waits on each type of lock, which a kernel thread holds; run it on CPU 0
 *	crowd	takes one mutex again and again, for many readers at once
 */
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/rtmutex.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#define ROUNDS 3
#define HOLD_MS 80
#define CROWD_ROUNDS 20

static struct {
	long total;
	struct {
		long balance;
		struct mutex lock;
	} shards[4];
} ledger;

static DEFINE_MUTEX(plain_mutex);
static DEFINE_MUTEX(crowd_mutex);
static DECLARE_RWSEM(read_rwsem);
static DECLARE_RWSEM(write_rwsem);
static DEFINE_RWLOCK(table_rwlock);
static DEFINE_RT_MUTEX(priority_mutex);
DEFINE_STATIC_PERCPU_RWSEM(freeze_rwsem);
static struct semaphore counted_semaphore, abandoned_semaphore;
static struct mutex *heap_mutex;
static struct file *slab_file;

static DECLARE_COMPLETION(finished);
static bool held, waiting;

static void keep_holding(bool may_sleep)
{
	u64 until;

	smp_store_release(&held, true);
	while (!smp_load_acquire(&waiting))
		cpu_relax();
	if (may_sleep)
		return msleep(HOLD_MS);
	until = ktime_get_ns() + HOLD_MS * NSEC_PER_MSEC;
	while (ktime_get_ns() < until)
		cpu_relax();
}

/* Defines hold_NAME and await_NAME, the holder and the caller that a report must name. */
#define SCENARIO(name, may_sleep, take, drop, wait, leave)                                                   \
	static noinline int hold_##name(void *unused)                                                        \
	{                                                                                                    \
		take;                                                                                        \
		keep_holding(may_sleep);                                                                     \
		drop;                                                                                        \
		kthread_complete_and_exit(&finished, 0);                                                     \
	}                                                                                                    \
	static noinline u64 await_##name(void)                                                               \
	{                                                                                                    \
		u64 ns = -ktime_get_ns();                                                                    \
                                                                                                             \
		wait;                                                                                        \
		ns += ktime_get_ns();                                                                        \
		leave;                                                                                       \
		return ns;                                                                                   \
	}
#define EXCLUSIVE(name, may_sleep, take, drop) SCENARIO(name, may_sleep, take, drop, take, drop)

EXCLUSIVE(asleep, true, mutex_lock(&plain_mutex), mutex_unlock(&plain_mutex))
EXCLUSIVE(running, false, mutex_lock(&ledger.shards[2].lock), mutex_unlock(&ledger.shards[2].lock))
EXCLUSIVE(heap, true, mutex_lock(heap_mutex), mutex_unlock(heap_mutex))
EXCLUSIVE(slab, true, inode_lock(file_inode(slab_file)), inode_unlock(file_inode(slab_file)))
EXCLUSIVE(priority, true, rt_mutex_lock(&priority_mutex), rt_mutex_unlock(&priority_mutex))
EXCLUSIVE(counted, true, down(&counted_semaphore), up(&counted_semaphore))
SCENARIO(reader, true, down_write(&read_rwsem), up_write(&read_rwsem), down_read(&read_rwsem),
	 up_read(&read_rwsem))
SCENARIO(writer, true, down_read(&write_rwsem), up_read(&write_rwsem), down_write(&write_rwsem),
	 up_write(&write_rwsem))
SCENARIO(table, false, write_lock(&table_rwlock), write_unlock(&table_rwlock), read_lock(&table_rwlock),
	 read_unlock(&table_rwlock))
SCENARIO(freeze, true, percpu_down_write(&freeze_rwsem), percpu_up_write(&freeze_rwsem),
	 percpu_down_read(&freeze_rwsem), percpu_up_read(&freeze_rwsem))
SCENARIO(abandoned, true, down(&abandoned_semaphore), up(&abandoned_semaphore),
	 if (!down_timeout(&abandoned_semaphore, msecs_to_jiffies(HOLD_MS / 2))) up(&abandoned_semaphore), )

static int play(struct seq_file *out, const char *name, int (*hold)(void *), u64 (*await)(void))
{
	u64 wait_ns = 0;
	int round;

	for (round = 0; round < ROUNDS; round++) {
		struct task_struct *holder = kthread_create(hold, NULL, "known_holder");

		if (IS_ERR(holder))
			return PTR_ERR(holder);
		held = waiting = false;
		kthread_bind(holder, 1);
		wake_up_process(holder);
		while (!smp_load_acquire(&held))
			usleep_range(500, 1000);
		smp_store_release(&waiting, true);
		wait_ns += await();
		wait_for_completion(&finished);
	}
	seq_printf(out, "\"await_%s\": %llu, ", name, wait_ns);
	return 0;
}

#define PLAY(name) play(out, #name, hold_##name, await_##name)

static int show_types(struct seq_file *out, void *unused)
{
	seq_puts(out, "{");
	if (PLAY(asleep) || PLAY(running) || PLAY(heap) || PLAY(slab) || PLAY(priority) || PLAY(counted) ||
	    PLAY(reader) || PLAY(writer) || PLAY(table) || PLAY(freeze) || PLAY(abandoned))
		return -ENOMEM;
	seq_printf(out, "\"rounds\": %d}\n", ROUNDS);
	return 0;
}

static int show_crowd(struct seq_file *out, void *unused)
{
	u64 wait_ns = 0, hold_ns = 0;
	int round, waits = 0;

	for (round = 0; round < CROWD_ROUNDS; round++) {
		if (!mutex_trylock(&crowd_mutex)) {
			wait_ns -= ktime_get_ns();
			mutex_lock(&crowd_mutex);
			wait_ns += ktime_get_ns();
			waits++;
		}
		hold_ns -= ktime_get_ns();
		usleep_range(3000, 4000);
		hold_ns += ktime_get_ns();
		mutex_unlock(&crowd_mutex);
		usleep_range(1000, 2000);
	}
	seq_printf(out, "{\"holds\": %d, \"hold_ns\": %llu, \"waits\": %d, \"wait_ns\": %llu}\n",
		   CROWD_ROUNDS, hold_ns, waits, wait_ns);
	return 0;
}

static struct proc_dir_entry *directory;

static int __init start(void)
{
	int shard;

	heap_mutex = kmalloc(sizeof(*heap_mutex), GFP_KERNEL);
	if (!heap_mutex)
		return -ENOMEM;
	slab_file = shmem_file_setup("known_locks", 0, 0);
	if (IS_ERR(slab_file)) {
		kfree(heap_mutex);
		return PTR_ERR(slab_file);
	}
	mutex_init(heap_mutex);
	for (shard = 0; shard < ARRAY_SIZE(ledger.shards); shard++)
		mutex_init(&ledger.shards[shard].lock);
	sema_init(&counted_semaphore, 1);
	sema_init(&abandoned_semaphore, 1);
	directory = proc_mkdir("known_locks", NULL);
	proc_create_single("types", 0400, directory, show_types);
	proc_create_single("crowd", 0400, directory, show_crowd);
	return 0;
}

static void __exit stop(void)
{
	proc_remove(directory);
	fput(slab_file);
	kfree(heap_mutex);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Locks with known answers, for testing lockscope");
MODULE_LICENSE("Dual MIT/GPL");
