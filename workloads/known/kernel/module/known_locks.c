// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Kernel locks with known answers, for test guests only. Reading a file below /proc/known_locks makes
 * the reader wait, and gives what it measured itself as JSON.
 *
 *	types	waits on each type of lock, which a kernel thread holds; run it on CPU 0
 *	crowd	takes one mutex again and again, for many readers at once
 *
 * An emulator can stall at any instruction, so times are given as bounds that hold whenever it does.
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
#include <linux/tracepoint.h>
#include <linux/vmalloc.h>
#include <trace/events/lock.h>

#define ROUNDS 3
#define HOLD_MS 40
#define CROWD_ROUNDS 20
#define LARGEST_CROWD 32

/* Newer kernels have a type for these flags. */
#ifdef EMPTY_VMA_FLAGS
#define NO_VMA_FLAGS EMPTY_VMA_FLAGS
#else
#define NO_VMA_FLAGS 0
#endif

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
/* It lies in memory that points to itself just as a node's first zone does, which any heap can by chance. */
static struct zone *false_zones;
static struct file *slab_file;

/*
 * A mutex amid pointers to what stands in for a device: pages that nothing may read. The processor marks a
 * page that it reads.
 */
#define DEVICE_PAGES 8
static struct page *device_page;
static void *device;
static struct {
	void *before[512];
	struct mutex lock;
	void *after[512];
} *driver;

static DECLARE_COMPLETION(finished);

/* The round that is being played. */
static struct round {
	bool may_sleep, held, waiting;
	u64 held_ns;
} stage;

/* The threads that time their waits. The first is the one of `types`. */
static struct waiter {
	struct task_struct *task;
	bool armed;
	void *lock;
	u64 began_at, ended_at, least_ns, most_ns;
	int waits;
} waiters[1 + LARGEST_CROWD];

static struct waiter *armed_waiter(void)
{
	int at;

	for (at = 0; in_task() && at < ARRAY_SIZE(waiters); at++) {
		if (READ_ONCE(waiters[at].task) == current)
			return READ_ONCE(waiters[at].armed) ? &waiters[at] : NULL;
	}
	return NULL;
}

/* This runs after a tracer's probe, and on_end() before one: so the tracer's wait is no shorter. */
static void on_begin(void *unused, void *lock, unsigned int flags)
{
	struct waiter *waiter = flags == LCB_F_SPIN ? NULL : armed_waiter();

	if (!waiter)
		return;
	if (!waiter->lock) {
		waiter->lock = lock;
		waiter->began_at = ktime_get_ns();
	}
	if (waiter == waiters && !(stage.may_sleep && flags & LCB_F_SPIN))
		smp_store_release(&stage.waiting, true);
}

static void on_end(void *unused, void *lock, int result)
{
	struct waiter *waiter = armed_waiter();

	if (waiter && lock == waiter->lock)
		waiter->ended_at = ktime_get_ns();
}

/* The whole call is no shorter than the tracer's wait. */
#define TIMED(waiter, call)                                                                                  \
	do {                                                                                                 \
		u64 called_at = ktime_get_ns();                                                              \
                                                                                                             \
		(waiter)->lock = NULL;                                                                       \
		WRITE_ONCE((waiter)->armed, true);                                                           \
		call;                                                                                        \
		WRITE_ONCE((waiter)->armed, false);                                                          \
		if ((waiter)->lock) {                                                                        \
			(waiter)->most_ns += ktime_get_ns() - called_at;                                     \
			(waiter)->least_ns += (waiter)->ended_at - (waiter)->began_at;                       \
			(waiter)->waits++;                                                                   \
		}                                                                                            \
	} while (0)

/* Not every kernel exports these tracepoints. */
static void set_probe(struct tracepoint *point, void *on)
{
	bool begins = !strcmp(point->name, "contention_begin");
	void *probe = begins ? (void *)on_begin : (void *)on_end;

	if (!begins && strcmp(point->name, "contention_end"))
		return;
	if (on)
		tracepoint_probe_register_prio(point, probe, NULL,
					       TRACEPOINT_DEFAULT_PRIO + (begins ? -1 : 1));
	else
		tracepoint_probe_unregister(point, probe, NULL);
}

static void pass_time(void)
{
	if (stage.may_sleep)
		usleep_range(4000, 5000);
	else
		cpu_relax();
}

static void keep_holding(bool may_sleep)
{
	u64 since;

	stage.may_sleep = may_sleep;
	smp_store_release(&stage.held, true);
	while (!smp_load_acquire(&stage.waiting))
		pass_time();
	since = ktime_get_ns();
	while ((stage.held_ns = ktime_get_ns() - since) < HOLD_MS * NSEC_PER_MSEC)
		pass_time();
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
	static noinline void await_##name(void)                                                              \
	{                                                                                                    \
		TIMED(waiters, wait);                                                                        \
		leave;                                                                                       \
	}
#define EXCLUSIVE(name, may_sleep, take, drop) SCENARIO(name, may_sleep, take, drop, take, drop)

EXCLUSIVE(asleep, true, mutex_lock(&plain_mutex), mutex_unlock(&plain_mutex))
EXCLUSIVE(running, false, mutex_lock(&ledger.shards[2].lock), mutex_unlock(&ledger.shards[2].lock))
EXCLUSIVE(heap, true, mutex_lock(heap_mutex), mutex_unlock(heap_mutex))
EXCLUSIVE(driver, true, mutex_lock(&driver->lock), mutex_unlock(&driver->lock))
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

static int play(struct seq_file *out, const char *name, int (*hold)(void *), void (*await)(void))
{
	u64 held_ns = 0;
	int round;

	waiters[0] = (struct waiter){.task = current};
	for (round = 0; round < ROUNDS; round++) {
		struct task_struct *holder = kthread_create(hold, NULL, "known_holder");

		if (IS_ERR(holder))
			return PTR_ERR(holder);
		stage = (struct round){};
		kthread_bind(holder, 1);
		wake_up_process(holder);
		while (!smp_load_acquire(&stage.held))
			usleep_range(500, 1000);
		await();
		wait_for_completion(&finished);
		held_ns += stage.held_ns;
	}
	seq_printf(out, "\"await_%s\": {\"least_ns\": %llu, \"most_ns\": %llu, \"held_ns\": %llu}, ", name,
		   waiters[0].least_ns, waiters[0].most_ns, held_ns);
	return 0;
}

#ifdef CONFIG_ARM64
#define PAGE_WAS_READ PTE_AF

/* A module cannot name the kernel's page tables, but the processor knows where they are. */
static pte_t *entry_of(unsigned long address)
{
	pgd_t *top = phys_to_virt(read_sysreg(ttbr1_el1) & GENMASK(47, PAGE_SHIFT));
	pud_t *upper = pud_offset(p4d_offset(pgd_offset_pgd(top, address), address), address);

	return pte_offset_kernel(pmd_offset(upper, address), address);
}
#else
#define PAGE_WAS_READ _PAGE_ACCESSED

static pte_t *entry_of(unsigned long address)
{
	unsigned int level;

	return lookup_address(address, &level);
}
#endif

static int device_pages_read(void)
{
	int page, read = 0;

	for (page = 0; page < DEVICE_PAGES; page++)
		read += !!pte_young(*entry_of((unsigned long)device + page * PAGE_SIZE));
	return read;
}

#define PLAY(name) play(out, #name, hold_##name, await_##name)

static int show_types(struct seq_file *out, void *unused)
{
	bool failed;

	seq_puts(out, "{");
	failed = PLAY(asleep) || PLAY(running) || PLAY(heap) || PLAY(slab) || PLAY(priority) ||
		 PLAY(counted) || PLAY(reader) || PLAY(writer) || PLAY(table) || PLAY(freeze) ||
		 PLAY(abandoned) || PLAY(driver);
	seq_printf(out, "\"device_pages_read\": %d, ", device_pages_read());
	seq_printf(out, "\"rounds\": %d}\n", ROUNDS);
	WRITE_ONCE(waiters[0].task, NULL);
	return failed ? -ENOMEM : 0;
}

static int show_crowd(struct seq_file *out, void *unused)
{
	u64 least_hold_ns = 0, calls_ns = 0;
	struct waiter *waiter = &waiters[1];
	int round;

	while (cmpxchg(&waiter->task, NULL, current)) {
		if (++waiter == waiters + ARRAY_SIZE(waiters))
			return -EBUSY;
	}
	waiter->least_ns = waiter->most_ns = waiter->waits = 0;
	for (round = 0; round < CROWD_ROUNDS; round++) {
		calls_ns -= ktime_get_ns();
		TIMED(waiter, mutex_lock(&crowd_mutex));
		least_hold_ns -= ktime_get_ns();
		usleep_range(3000, 4000);
		least_hold_ns += ktime_get_ns();
		mutex_unlock(&crowd_mutex);
		calls_ns += ktime_get_ns();
		usleep_range(1000, 2000);
	}
	seq_printf(out, "{\"holds\": %d, \"least_hold_ns\": %llu, \"most_hold_ns\": %llu, ", CROWD_ROUNDS,
		   least_hold_ns, calls_ns - waiter->least_ns);
	seq_printf(out, "\"waits\": %d, \"least_ns\": %llu, \"most_ns\": %llu}\n", waiter->waits,
		   waiter->least_ns, waiter->most_ns);
	smp_store_release(&waiter->task, NULL);
	return 0;
}

static struct proc_dir_entry *directory;

static bool set_up_driver(void)
{
	struct page *pages[DEVICE_PAGES];
	int at;

	device_page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	driver = kmalloc(sizeof(*driver), GFP_KERNEL);
	if (!device_page || !driver)
		return false;
	for (at = 0; at < DEVICE_PAGES; at++)
		pages[at] = device_page;
	device = vmap(pages, DEVICE_PAGES, VM_MAP, __pgprot(pgprot_val(PAGE_KERNEL) & ~PAGE_WAS_READ));
	for (at = 0; at < ARRAY_SIZE(driver->before); at++)
		driver->before[at] = driver->after[at] = device;
	mutex_init(&driver->lock);
	return device;
}

static void free_objects(void)
{
	if (!IS_ERR(slab_file))
		fput(slab_file);
	vunmap(device);
	if (device_page)
		__free_page(device_page);
	kfree(driver);
	kfree(false_zones);
}

static int __init start(void)
{
	int shard;

	false_zones = kcalloc(2, sizeof(*false_zones), GFP_KERNEL);
	slab_file = shmem_file_setup("known_locks", 0, NO_VMA_FLAGS);
	if (!false_zones || IS_ERR(slab_file) || !set_up_driver()) {
		free_objects();
		return -ENOMEM;
	}
	false_zones->zone_pgdat = (void *)false_zones;
	heap_mutex = (void *)&false_zones->lock;
	mutex_init(heap_mutex);
	for (shard = 0; shard < ARRAY_SIZE(ledger.shards); shard++)
		mutex_init(&ledger.shards[shard].lock);
	sema_init(&counted_semaphore, 1);
	sema_init(&abandoned_semaphore, 1);
	for_each_kernel_tracepoint(set_probe, THIS_MODULE);
	directory = proc_mkdir("known_locks", NULL);
	proc_create_single("types", 0400, directory, show_types);
	proc_create_single("crowd", 0400, directory, show_crowd);
	return 0;
}

static void __exit stop(void)
{
	proc_remove(directory);
	for_each_kernel_tracepoint(set_probe, NULL);
	tracepoint_synchronize_unregister();
	free_objects();
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Locks with known answers, for testing lockscope");
MODULE_LICENSE("Dual MIT/GPL");
