// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The reference ARC as a module: its parameters, its arcstats and its answer to memory pressure. */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/shrinker.h>
#include <linux/sizes.h>

#include "device.h"

#define HEADER_SIZE 264
#define KSTAT_TYPE_NAMED 1
#define KSTAT_UINT64 4
#define KSTAT_ENTRY_BYTES 48

/* `sublists` can be written while the module loads and unloads, so the parameter lock guards this. */
static struct arc *cache;
static u64 created_ns;

static unsigned int sublists;

static int set_sublists(const char *text, const struct kernel_param *parameter)
{
	int error = param_set_uint_minmax(text, parameter, cache ? 1 : 0, ARC_MAX_SUBLISTS);

	if (!error && cache)
		arc_set_sublists(cache, sublists);
	return error;
}

static const struct kernel_param_ops sublists_operations = {.set = set_sublists, .get = param_get_uint};
module_param_cb(sublists, &sublists_operations, &sublists, 0644);
MODULE_PARM_DESC(sublists,
		 "Sublists of each list, 1 to 1024; takes effect at once (default: CPUs, at least 4)");

bool arc_probe __read_mostly = true;
module_param_named(probe, arc_probe, bool, 0644);
MODULE_PARM_DESC(probe, "Report through the probe header when traced (default: 1)");

#define TEXT_PARAMETER(name, fallback, description)                                                          \
	static char *name##_text = fallback;                                                                 \
	module_param_named(name, name##_text, charp, 0444);                                                  \
	MODULE_PARM_DESC(name, description " (default: " fallback ")")

TEXT_PARAMETER(size, "64M", "Size of the cache");
TEXT_PARAMETER(disk_size, "1G", "Size of the device; only what is written takes memory");
TEXT_PARAMETER(metadata_size, "0", "How much of the start of the device counts as metadata");
TEXT_PARAMETER(block_size, "8K", "Size of a block, a power of two from 512 to 1M");
TEXT_PARAMETER(lock, "mutex", "List locks: mutex or spin");
TEXT_PARAMETER(lookup, "striped", "Lookup design: striped, global, rcu, rcu-lru or lazy");
TEXT_PARAMETER(eviction, "background", "Who evicts: background or inline");
TEXT_PARAMETER(range_lock, "page", "What a writer locks at a time: page (one block) or range");
TEXT_PARAMETER(policy, "after", "Metadata policy: before or after");

static char *without[ilog2(ARC_OLD_RULES) + 1];
static unsigned int without_count;
module_param_array(without, charp, &without_count, 0444);
MODULE_PARM_DESC(without, "Changes of the metadata policy to leave out, such as dampener,victim-type");

static const char *const locks[] = {"mutex", "spin", NULL};
static const char *const designs[] = {"striped", "global", "rcu", "rcu-lru", "lazy", NULL};
static const char *const evictions[] = {"background", "inline", NULL};
static const char *const ranges[] = {"page", "range", NULL};
static const char *const policies[] = {"after", "before", NULL};
static const char *const changes[] = {"minimum-size", "shrink-p",       "aggressive-p",   "bounds-of-p",
				      "dampener",     "shrinker-reply", "ghost-metadata", "mru-excess",
				      "victim-type",  "size-counters",  "metadata-limit", NULL};

/* Each parser clears `valid` and goes on, so that one attempt to load reports every mistake. */
static u32 parse_choice(const char *name, const char *text, const char *const *choices, bool *valid)
{
	int found = match_string(choices, -1, text);

	if (found >= 0)
		return found;
	pr_err("%s=%s is not known; choose one of:", name, text);
	for (; *choices; choices++)
		pr_cont(" %s", *choices);
	pr_cont("\n");
	*valid = false;
	return 0;
}

static u64 parse_size(const char *name, const char *text, u64 least, u64 most, bool *valid)
{
	char *end;
	u64 bytes = memparse(text, &end);

	if (end != text && !*end && least <= bytes && bytes <= most)
		return bytes;
	pr_err("%s=%s is not possible; give %llu to %llu bytes, with K, M or G if you like\n", name, text,
	       least, most);
	*valid = false;
	return least;
}

static bool parse_parameters(struct arc_config *config, struct arc_disk *disk)
{
	u64 memory = (u64)totalram_pages() << PAGE_SHIFT;
	bool valid = true;

	disk->block_size = parse_size("block_size", block_size_text, SZ_512, SZ_1M, &valid);
	disk->size = parse_size("disk_size", disk_size_text, disk->block_size, SZ_64T, &valid);
	disk->metadata_size = parse_size("metadata_size", metadata_size_text, 0, disk->size, &valid);
	if (!is_power_of_2(disk->block_size) || disk->size % disk->block_size) {
		pr_err("block_size must be a power of two, and disk_size a multiple of it\n");
		valid = false;
	}
	disk->lock_whole_range = parse_choice("range_lock", range_lock_text, ranges, &valid);
	config->size = parse_size("size", size_text, disk->block_size, memory / 2, &valid);
	config->block_size = disk->block_size;
	config->spin = parse_choice("lock", lock_text, locks, &valid);
	config->design = parse_choice("lookup", lookup_text, designs, &valid);
	config->inline_eviction = parse_choice("eviction", eviction_text, evictions, &valid);
	config->old_rules = parse_choice("policy", policy_text, policies, &valid) ? ARC_OLD_RULES : 0;
	for (unsigned int i = 0; i < without_count; i++)
		config->old_rules |= BIT(parse_choice("without", without[i], changes, &valid));
	return valid;
}

static int show_arcstats(struct seq_file *out, void *unused)
{
	struct arc_stat *stats = kcalloc(ARC_MAX_STATS, sizeof(*stats), GFP_KERNEL);
	u32 count;

	if (!stats)
		return -ENOMEM;
	count = arc_stats(cache, stats);
	seq_printf(out, "0 %d 0x01 %u %u %llu %llu\n", KSTAT_TYPE_NAMED, count, count * KSTAT_ENTRY_BYTES,
		   created_ns, ktime_get_ns());
	seq_printf(out, "%-31s %-4s %s\n", "name", "type", "data");
	for (u32 i = 0; i < count; i++)
		seq_printf(out, "%-31s %-4d %llu\n", stats[i].name, KSTAT_UINT64, stats[i].value);
	kfree(stats);
	return 0;
}

static unsigned long count_pages(struct shrinker *shrinker, struct shrink_control *control)
{
	return arc_reclaimable(cache) >> PAGE_SHIFT;
}

static unsigned long free_pages_of_cache(struct shrinker *shrinker, struct shrink_control *control)
{
	u64 before, after;

	/* Eviction itself allocates with GFP_KERNEL. */
	if (!(control->gfp_mask & __GFP_FS))
		return SHRINK_STOP;
	before = arc_reclaimable(cache);
	after = arc_shrink(cache, (u64)control->nr_to_scan << PAGE_SHIFT);
	return after == ARC_NO_PROGRESS ? SHRINK_STOP : (before - min(before, after)) >> PAGE_SHIFT;
}

/* Since Linux 6.7, which brought this flag, the kernel allocates shrinkers. */
#ifdef SHRINKER_ALLOCATED
static struct shrinker *shrinker;

static int start_shrinker(void)
{
	shrinker = shrinker_alloc(0, KBUILD_MODNAME);
	if (!shrinker)
		return -ENOMEM;
	shrinker->count_objects = count_pages;
	shrinker->scan_objects = free_pages_of_cache;
	shrinker_register(shrinker);
	return 0;
}

#define stop_shrinker() shrinker_free(shrinker)
#else
static struct shrinker shrinker = {
	.count_objects = count_pages,
	.scan_objects = free_pages_of_cache,
	.seeks = DEFAULT_SEEKS,
};

#define start_shrinker() register_shrinker(&shrinker, KBUILD_MODNAME)
#define stop_shrinker() unregister_shrinker(&shrinker)
#endif

static bool create_cache(struct arc_config *config)
{
	kernel_param_lock(THIS_MODULE);
	config->sublists = sublists;
	cache = arc_create(config);
	if (cache)
		sublists = arc_sublists(cache);
	kernel_param_unlock(THIS_MODULE);
	created_ns = ktime_get_ns();
	return cache;
}

static void destroy_cache(void)
{
	const char *broken;

	kernel_param_lock(THIS_MODULE);
	broken = arc_check(cache);
	WARN(broken, KBUILD_MODNAME ": %s\n", broken);
	WARN(!arc_destroy(cache), KBUILD_MODNAME ": blocks remain after the last flush\n");
	cache = NULL;
	kernel_param_unlock(THIS_MODULE);
	/* Headers wait for a callback in this module. */
	rcu_barrier();
}

static int __init load(void)
{
	struct arc_config config = {.header_size = HEADER_SIZE};
	struct proc_dir_entry *directory;
	struct arc_disk disk;
	int error = -ENOMEM;

	if (!parse_parameters(&config, &disk))
		return -EINVAL;
	if (!create_cache(&config))
		return -ENOMEM;
	disk.cache = cache;
	directory = proc_mkdir(KBUILD_MODNAME, NULL);
	if (!directory)
		goto no_directory;
	if (!proc_create_single("arcstats", 0444, directory, show_arcstats))
		goto no_shrinker;
	error = start_shrinker();
	if (error)
		goto no_shrinker;
	error = arc_device_start(&disk);
	if (!error)
		return 0;
	stop_shrinker();
no_shrinker:
	proc_remove(directory);
no_directory:
	destroy_cache();
	return error;
}

static void __exit unload(void)
{
	arc_device_stop();
	stop_shrinker();
	remove_proc_subtree(KBUILD_MODNAME, NULL);
	destroy_cache();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("The reference ARC of lockscope, behind a character device");
MODULE_LICENSE("Dual MIT/GPL");
