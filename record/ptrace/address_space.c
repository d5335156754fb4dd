#include "record/ptrace/address_space.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct loaded_file {
	GArray *segments; /* of struct text_segment; empty unless it is code for this machine */
	struct file_hooks hooks;
	void *client_file;
};

struct file_cache {
	const struct tracer_client *client;
	GHashTable *files; /* by device, inode, size and time, as a build may reuse an inode */
};

/* One load of a file. */
struct file_mapping {
	const struct loaded_file *file;
	uint64_t bias, inode;
	struct range text; /* at run time */
	void *image;	   /* the client's, or NULL */
};

/* A line of /proc/PID/maps that has a file. */
struct memory_region {
	struct range range;
	uint64_t offset, inode;
	bool is_private_code;
	const char *path;
};

static void loaded_file_free(void *data)
{
	struct loaded_file *file = data;

	g_array_unref(file->segments);
	g_clear_pointer(&file->hooks.hooks, g_array_unref);
	g_free(file);
}

struct file_cache *file_cache_new(const struct tracer_client *client)
{
	struct file_cache *files = g_new(struct file_cache, 1);

	files->client = client;
	files->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, loaded_file_free);
	return files;
}

void file_cache_free(struct file_cache *files)
{
	g_hash_table_unref(files->files);
	g_free(files);
}

static struct loaded_file *loaded_file_read(const struct tracer_client *client, const char *path)
{
	struct loaded_file *file = g_new0(struct loaded_file, 1);
	g_autoptr(ProgramText) text = program_text_open(path, NULL);

	file->segments = text ? g_array_ref(text->segments) : array_new(struct text_segment);
	if (text)
		file->hooks = hooks_find(text);
	file->client_file = client->file_open(client->data, path);
	return file;
}

/*
 * A path that leads us to the region's file, which may be deleted or in another mount namespace.
 * Devices are not compared: overlayfs and btrfs give stat() other ones than /proc shows.
 */
static char *region_locate(const struct memory_region *region, pid_t tid, struct stat *status)
{
	if (stat(region->path, status) == 0 && status->st_ino == region->inode)
		return g_strdup(region->path);

	g_autofree char *in_root = g_strdup_printf("/proc/%d/root%s", tid, region->path);
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", tid);

	if (stat(in_root, status) == 0 && status->st_ino == region->inode)
		return g_steal_pointer(&in_root);
	if (stat(program, status) == 0 && status->st_ino == region->inode)
		return g_steal_pointer(&program);
	return stat(region->path, status) == 0 ? g_strdup(region->path) : NULL;
}

static const struct loaded_file *file_cache_get(struct file_cache *files,
						const struct memory_region *region, pid_t tid)
{
	struct stat status;
	g_autofree char *path = region_locate(region, tid, &status);

	if (!path || !S_ISREG(status.st_mode))
		return NULL;

	g_autofree char *key =
		g_strdup_printf("%jx %jx %jx %jx %lx", (uintmax_t)status.st_dev,
				(uintmax_t)status.st_ino, (uintmax_t)status.st_size,
				(uintmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	struct loaded_file *file = g_hash_table_lookup(files->files, key);

	if (!file) {
		file = loaded_file_read(files->client, path);
		g_hash_table_insert(files->files, g_steal_pointer(&key), file);
	}
	return file;
}

bool address_space_open_memory(struct address_space *space, pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", tid);

	space->memory = open(path, O_RDWR | O_CLOEXEC);
	return space->memory >= 0;
}

struct address_space *address_space_new(const struct tracer_client *client, pid_t tid)
{
	struct address_space *space = g_rc_box_new0(struct address_space);

	space->client = client;
	space->mappings = array_new(struct file_mapping);
	address_space_open_memory(space, tid);
	return space;
}

static void address_space_clear(void *data)
{
	struct address_space *space = data;

	array_each (struct file_mapping, mapping, space->mappings)
		g_clear_pointer(&mapping->image, space->client->image_free);
	g_array_unref(space->mappings);
	if (space->memory >= 0)
		close(space->memory);
}

void address_space_unref(struct address_space *space)
{
	g_rc_box_release_full(space, address_space_clear);
}

bool address_space_read(const struct address_space *space, uint64_t address, void *bytes,
			size_t size)
{
	return pread(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool address_space_write(const struct address_space *space, uint64_t address, const void *bytes,
			 size_t size)
{
	return pwrite(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool hook_is_wanted(const struct hook *hook, const struct address_space *space)
{
	return !space->released && (hook->kind != HOOK_SIGNALS || space->instrumented);
}

/* It leaves alone an instruction that is not the file's, as the program may have patched it. */
static void hook_write(const struct hook *hook, const struct address_space *space, uint64_t bias)
{
	struct machine_code trap = tracee_support()->trap;
	const void *from = hook_is_wanted(hook, space) ? (const void *)hook->removed : trap.bytes;
	const void *to = hook_is_wanted(hook, space) ? (const void *)trap.bytes : hook->removed;
	uint8_t now[MAX_PATCH_SIZE];

	if (address_space_read(space, bias + hook->address, now, trap.size) &&
	    memcmp(now, from, trap.size) == 0)
		address_space_write(space, bias + hook->address, to, trap.size);
}

static void mapping_write_hooks(const struct file_mapping *mapping,
				const struct address_space *space)
{
	array_each (struct hook, hook, mapping->file->hooks.hooks)
		if (space->instrumented || hook->kind != HOOK_SIGNALS)
			hook_write(hook, space, mapping->bias);
}

/* It stays for good. Once its trap is removed, it does nothing. */
static bool mapping_write_notifier(const struct file_mapping *mapping,
				   const struct address_space *space)
{
	const struct file_hooks *hooks = &mapping->file->hooks;
	struct machine_code code = tracee_support()->notifier.code;
	uint8_t jump[MAX_LOAD_SIZE];
	size_t size = tracee_support()->encode_jump(hooks->loader_function, hooks->notifier, jump);

	return !hooks->notifier ||
	       (address_space_write(space, mapping->bias + hooks->notifier, code.bytes,
				    code.size) &&
		address_space_write(space, mapping->bias + hooks->loader_function, jump, size));
}

static void address_space_write_hooks(const struct address_space *space)
{
	array_each (struct file_mapping, mapping, space->mappings)
		mapping_write_hooks(mapping, space);
}

void address_space_inherit(struct address_space *space, const struct address_space *parent)
{
	bool quiescent = parent->tasks == 1 && !parent->released;

	space->instrumented = parent->instrumented;
	space->released = parent->released;
	g_array_append_vals(space->mappings, parent->mappings->data, parent->mappings->len);
	array_each (struct file_mapping, mapping, space->mappings)
		if (mapping->image)
			mapping->image =
				space->client->image_fork(mapping->image, space, quiescent);
	if (!quiescent)
		address_space_write_hooks(space);
}

static const char *skip_field(const char *at)
{
	at += strcspn(at, " ");
	return at + strspn(at, " ");
}

/* The regions point into `text`, which is cut into lines. */
static GArray *regions_parse(char *text)
{
	GArray *regions = array_new(struct memory_region);

	for (char *line, *at; (line = strsep(&text, "\n")) && *line;) {
		struct memory_region region = { .range.start = strtoull(line, &at, 16) };

		region.range.end = strtoull(at + 1, &at, 16);
		region.is_private_code = strlen(at) > 4 && at[3] == 'x' && at[4] == 'p';
		region.offset = strtoull(skip_field(at + 1), &at, 16);
		region.inode = strtoull(skip_field(at + 1), &at, 10);
		region.path = at + strspn(at, " ");
		if (*region.path == '/')
			g_array_append_val(regions, region);
	}
	return regions;
}

static char *maps_read(pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

static bool mapping_has_region(const struct file_mapping *mapping,
			       const struct memory_region *region)
{
	return region->inode == mapping->inode && region->range.start < mapping->text.end &&
	       mapping->text.start < region->range.end;
}

static void mappings_drop_unloaded(struct address_space *space, const GArray *regions)
{
	for (guint i = space->mappings->len; i--;) {
		struct file_mapping *mapping =
			&g_array_index(space->mappings, struct file_mapping, i);
		bool loaded = false;

		array_each (struct memory_region, region, regions)
			loaded |= mapping_has_region(mapping, region);
		if (loaded)
			continue;
		g_clear_pointer(&mapping->image, space->client->image_free);
		g_array_remove_index(space->mappings, i);
	}
}

static bool region_is_known(const struct address_space *space, const struct memory_region *region)
{
	array_each (struct file_mapping, mapping, space->mappings)
		if (mapping_has_region(mapping, region))
			return true;
	return false;
}

/* False unless the region holds a whole executable segment of the file. */
static bool mapping_place(struct file_mapping *mapping, const struct memory_region *region)
{
	const GArray *segments = mapping->file->segments;

	array_each (struct text_segment, segment, segments) {
		uint64_t start = region->range.start + (segment->offset - region->offset);

		if (segment->offset < region->offset || start + segment->size > region->range.end)
			continue;
		mapping->bias = start - segment->address;
		mapping->text.start =
			mapping->bias + g_array_index(segments, struct text_segment, 0).address;
		mapping->text.end = mapping->bias + segment_end[-1].address + segment_end[-1].size;
		return true;
	}
	return false;
}

/* False if its code cannot be written. */
static bool address_space_add(struct address_space *space, struct file_cache *files,
			      const struct memory_region *region, pid_t tid)
{
	struct file_mapping mapping = { .file = file_cache_get(files, region, tid),
					.inode = region->inode };

	if (!mapping.file || !mapping_place(&mapping, region))
		return true;
	if (mapping.file->client_file)
		mapping.image =
			space->client->image_new(mapping.file->client_file, space, mapping.bias);
	g_array_append_val(space->mappings, mapping);
	if (mapping.image && !space->instrumented) {
		space->instrumented = true;
		address_space_write_hooks(space);
	} else {
		mapping_write_hooks(&mapping, space);
	}
	return mapping_write_notifier(&mapping, space);
}

bool address_space_update(struct address_space *space, struct file_cache *files, pid_t tid)
{
	g_autofree char *maps = space->memory >= 0 ? maps_read(tid) : NULL;
	g_autoptr(GArray) regions = maps ? regions_parse(maps) : NULL;
	bool written = true;

	if (!regions)
		return false;
	mappings_drop_unloaded(space, regions);
	array_each (struct memory_region, region, regions)
		if (region->is_private_code && !region_is_known(space, region))
			written &= address_space_add(space, files, region, tid);
	return written;
}

void address_space_release(struct address_space *space, pid_t tid)
{
	g_autofree char *maps = space->released ? NULL : maps_read(tid);

	if (space->released)
		return;
	space->released = true;
	/* A dlclose() may be under way. */
	if (maps && *maps) {
		g_autoptr(GArray) regions = regions_parse(maps);

		mappings_drop_unloaded(space, regions);
	}
	array_each (struct file_mapping, mapping, space->mappings)
		if (mapping->image)
			space->client->image_release(mapping->image);
	address_space_write_hooks(space);
}

const struct hook *address_space_find_hook(const struct address_space *space, uint64_t address,
					   uint64_t *resume)
{
	array_each (struct file_mapping, mapping, space->mappings)
		array_each (struct hook, hook, mapping->file->hooks.hooks)
			if (mapping->bias + hook->address == address &&
			    (space->instrumented || hook->kind != HOOK_SIGNALS)) {
				*resume = mapping->bias + hook->resume;
				return hook;
			}
	return NULL;
}

bool address_space_offer_trap(const struct address_space *space, struct trap trap, uint64_t *resume)
{
	uint64_t hook_resume;
	const struct hook *hook = address_space_find_hook(space, trap.address, &hook_resume);

	array_each (struct file_mapping, mapping, space->mappings) {
		if (!mapping->image || trap.address < mapping->text.start ||
		    trap.address >= mapping->text.end)
			continue;
		trap.address -= mapping->bias;
		if (!space->client->image_trap(mapping->image, &trap, resume))
			return false;
		*resume += mapping->bias;
		/* The client has removed its breakpoint, and with it ours. */
		if (hook)
			hook_write(hook, space, mapping->bias);
		return true;
	}
	return false;
}

uint64_t address_space_find_syscall(const struct address_space *space)
{
	struct machine_code code = tracee_support()->syscall;
	uint8_t now[MAX_PATCH_SIZE];

	array_each (struct file_mapping, mapping, space->mappings) {
		uint64_t address = mapping->bias + mapping->file->hooks.syscall_instruction;

		if (mapping->file->hooks.syscall_instruction &&
		    address_space_read(space, address, now, code.size) &&
		    memcmp(now, code.bytes, code.size) == 0)
			return address;
	}
	return 0;
}
