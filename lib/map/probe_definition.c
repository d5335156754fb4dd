#include "lib/map/probe_definition.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "lib/util/error.h"

/* The kernel's limits, from kernel/trace/trace_probe.h. */
#define MAX_NAME 63
#define MAX_FIELD_NAME 32
#define MAX_FILTER 4000

#define MAX_PLAIN_PATH 1024
#define IDENTITY_DIGITS 16

/*
 * The kernel compares a new kprobe with each one in its event. Uprobes go in one event, since
 * turning an event off waits for RCU.
 */
#define KPROBES_PER_EVENT 512

/* How many calls of a function can be under way at once before returns are missed. */
#define RETURNS_PENDING 512

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static bool consists_of(const char *text, const char *characters)
{
	return !text[strspn(text, characters)];
}

static bool is_name(const char *text, const char *characters)
{
	return *text && !g_ascii_isdigit(*text) && consists_of(text, characters);
}

bool definition_group_is_valid(const char *group)
{
	return is_name(group, NAME_CHARACTERS) && strlen(group) <= MAX_NAME;
}

/* The kernel splits at what Latin-1 calls white space, 0xa0 included, and '#' starts a comment. */
static bool is_word(const char *text)
{
	while (g_ascii_isgraph(*text) && *text != '#')
		text++;
	return !*text;
}

bool definition_path_is_plain(const char *path)
{
	return *path == '/' && is_word(path) && strlen(path) <= MAX_PLAIN_PATH;
}

static struct event_name name_make(const char *prefix, unsigned int number)
{
	struct event_name name;

	/* With this precision, 0 has no digits. */
	g_snprintf(name.text, sizeof(name.text), "%s%.0u", prefix ? prefix : "line", number);
	return name;
}

const struct map_object *definition_event_object(const struct map *map,
						 const struct definition_event *event)
{
	return map_site_object(map, map_site(map, g_array_index(event->sites, uint32_t, 0)));
}

struct event_name definition_event_name(unsigned int number)
{
	return name_make(NULL, number);
}

int definition_event_number(const char *name)
{
	guint64 number;

	if (!g_str_has_prefix(name, "line"))
		return -1;
	name += strlen("line");
	if (!*name)
		return 0;
	if (*name == '0' ||
	    !g_ascii_string_to_unsigned(name, 10, 1, DEFINITION_MAX_EVENTS - 1, &number, NULL))
		return -1;
	return (int)number;
}

bool definition_field_name_is_valid(const char *name)
{
	return is_name(name, NAME_CHARACTERS) && strlen(name) <= MAX_FIELD_NAME &&
	       !g_str_equal(name, DEFINITION_SITE_FIELD) && !g_str_has_prefix(name, "common_") &&
	       !g_str_has_prefix(name, "__probe_");
}

static bool place_is_valid(const struct map *map, const struct map_site *site)
{
	const struct map_object *object = map_site_object(map, site);

	if (object->kind == OBJECT_USER)
		return *object->path == '/';
	if (object->kind == OBJECT_MODULE &&
	    (!*object->name || !consists_of(object->name, NAME_CHARACTERS "-")))
		return false;
	return is_name(site->anchor, NAME_CHARACTERS ".$") && site->offset <= INT32_MAX;
}

static bool site_check(const struct map *map, const struct map_site *site, GError **error)
{
	const char *symbol =
		map_machine_function(map, map_block(map, site->block)->machine_function)->symbol;

	if (!place_is_valid(map, site))
		return fail(error, "the map is damaged: a site in %s has a bad place", symbol);
	if (strnlen(site->filter, MAX_FILTER + 1) > MAX_FILTER || strchr(site->filter, '\n'))
		return fail(error, "the filter on %s is not one line of at most %d bytes", symbol,
			    MAX_FILTER);
	span_each (i, site->fields) {
		const struct map_field *field = map_field(map, i);

		if (!definition_field_name_is_valid(field->name) || !is_word(field->fetch) ||
		    !consists_of(field->type, NAME_CHARACTERS "@/[]"))
			return fail(error, "the kernel cannot be asked for %s=%s:%s in %s",
				    field->name, field->fetch, field->type, symbol);
	}
	return true;
}

/*
 * Some kernels, such as Debian's 5.10, add the N of a uprobe's "@+N" twice. The same address is
 * reached from the program counter on all of them.
 */
static void append_fetch(GString *out, const struct map *map, const struct map_site *site,
			 const char *fetch)
{
	const struct map_object *object = map_site_object(map, site);
	const char *counter = object->machine == EM_X86_64    ? "%ip"
			      : object->machine == EM_AARCH64 ? "%pc"
							      : NULL;
	const char *global = strstr(fetch, "@+");
	char *end;

	if (!global || !counter || object->kind != OBJECT_USER || map_site_is_return_probe(site)) {
		g_string_append(out, fetch);
		return;
	}

	int64_t offset = g_ascii_strtoll(global + strlen("@+"), &end, 0);

	g_string_append_printf(out, "%.*s%+" PRId64 "(%s)%s", (int)(global - fetch), fetch,
			       (int64_t)((uint64_t)offset - site->offset), counter, end);
}

static void append_fields(GString *out, const struct map *map, const struct map_site *site,
			  bool with_fetch)
{
	span_each (i, site->fields) {
		const struct map_field *field = map_field(map, i);

		g_string_append_printf(out, " %s=", field->name);
		if (with_fetch)
			append_fetch(out, map, site, field->fetch);
		g_string_append_printf(out, ":%s", field->type);
	}
}

/*
 * Of the uprobes at one address, the one that was turned on last fires first. So events are
 * numbered for this order of hits: the end of a call just made, the lines there, the function's own
 * return, and the return of those that made a tail call of it.
 */
static int site_rank(const struct map_site *site)
{
	if (!(site->flags & SITE_AT_INSTRUCTION))
		return 2;
	return site->flags & SITE_AFTER_CALL ? 3 : site->flags & SITE_IN_CALLEE ? 0 : 1;
}

static int compare_ranks(const void *a, const void *b, void *map)
{
	const struct definition_event *const *x = a, *const *y = b;

	return COMPARE(site_rank(map_site(map, g_array_index((*x)->sites, uint32_t, 0))),
		       site_rank(map_site(map, g_array_index((*y)->sites, uint32_t, 0))));
}

/* Sites can share an event if this is the same for them. */
static char *site_signature(const struct map *map, const struct map_site *site)
{
	GString *signature =
		g_string_new(map_site_object(map, site)->kind == OBJECT_USER ? "u" : "k");

	g_string_append_c(signature, map_site_is_return_probe(site) ? 'r' : 'p');
	g_string_append_printf(signature, "%d", site_rank(site));
	/* A module's probes are armed and disarmed as it comes and goes. */
	if (map_site_object(map, site)->kind == OBJECT_MODULE)
		g_string_append_printf(signature, " %s", map_site_object(map, site)->name);
	append_fields(signature, map, site, false);
	g_string_append_printf(signature, "\n%s", site->filter);
	return g_string_free(signature, FALSE);
}

static struct definition_event *event_new(bool user, bool returns, const char *filter)
{
	struct definition_event *event = g_new(struct definition_event, 1);

	*event = (struct definition_event){ .user = user,
					    .returns = returns,
					    .filter = g_strdup(filter),
					    .sites = array_new(uint32_t) };
	return event;
}

static void event_free(void *data)
{
	struct definition_event *event = data;

	g_free(event->filter);
	g_array_unref(event->sites);
	g_free(event);
}

/* One nameless event for each signature, however many sites that makes. */
static GPtrArray *sites_classify(const struct map *map, const bool *chosen, GError **error)
{
	g_autoptr(GPtrArray) classes = g_ptr_array_new_with_free_func(event_free);
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (uint32_t i = 0; i < map->sites->len && classes->len <= DEFINITION_MAX_EVENTS; i++) {
		const struct map_site *site = map_site(map, i);

		if (chosen && !chosen[i])
			continue;
		if (!site_check(map, site, error))
			return NULL;

		g_autofree char *signature = site_signature(map, site);
		struct definition_event *class = g_hash_table_lookup(known, signature);

		if (!class) {
			class = event_new(map_site_object(map, site)->kind == OBJECT_USER,
					  map_site_is_return_probe(site),
					  *site->filter ? site->filter : NULL);
			g_ptr_array_add(classes, class);
			g_hash_table_insert(known, g_steal_pointer(&signature), class);
		}
		g_array_append_val(class->sites, i);
	}
	g_ptr_array_sort_with_data(classes, compare_ranks, (void *)map);
	return g_steal_pointer(&classes);
}

/*
 * To make a kprobe, x86 decodes its function up to the site, then all of it to see whether a jump
 * can stand for the breakpoint. For each instruction it searches the table of kprobes six times,
 * and that table has 64 buckets. So the largest functions go first, while it is empty.
 */
static uint64_t *machine_function_sizes(const struct map *map)
{
	uint64_t *sizes = g_new0(uint64_t, map->machine_functions->len);

	map_each (block, map)
		sizes[block->machine_function] += block->size;
	return sizes;
}

struct costing {
	const struct map *map;
	const uint64_t *sizes;
};

static int compare_costs(const void *a, const void *b, void *data)
{
	const struct costing *costing = data;
	const struct map_site *x = map_site(costing->map, *(const uint32_t *)a);
	const struct map_site *y = map_site(costing->map, *(const uint32_t *)b);
	uint32_t x_machine_function = map_block(costing->map, x->block)->machine_function;
	uint32_t y_machine_function = map_block(costing->map, y->block)->machine_function;

	if (x_machine_function == y_machine_function)
		return COMPARE(y->address, x->address);
	return COMPARE(costing->sizes[y_machine_function], costing->sizes[x_machine_function])
		       ?: COMPARE(x_machine_function, y_machine_function);
}

static void class_split(const struct definition_event *class, unsigned int size, GPtrArray *events)
{
	for (unsigned int first = 0; first < class->sites->len; first += size) {
		struct definition_event *event =
			event_new(class->user, class->returns, class->filter);

		g_array_append_vals(event->sites, &g_array_index(class->sites, uint32_t, first),
				    MIN(size, class->sites->len - first));
		g_ptr_array_add(events, event);
	}
}

GPtrArray *definition_events(const struct map *map, const struct definition_options *options,
			     GError **error)
{
	g_autoptr(GPtrArray) classes = sites_classify(map, options->chosen, error);

	if (!classes)
		return NULL;

	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(event_free);
	g_autofree uint64_t *sizes = machine_function_sizes(map);

	for (unsigned int i = 0; i < classes->len; i++) {
		struct definition_event *class = classes->pdata[i];
		unsigned int size = class->user ? class->sites->len : KPROBES_PER_EVENT;

		if (!class->user && class->sites->len > KPROBES_PER_EVENT)
			g_array_sort_with_data(class->sites, compare_costs,
					       &(struct costing){ map, sizes });
		class_split(class, options->sites_per_event ? options->sites_per_event : size,
			    events);
	}
	for (unsigned int i = 0; i < events->len; i++)
		((struct definition_event *)events->pdata[i])->name = name_make(options->prefix, i);
	if (events->len <= DEFINITION_MAX_EVENTS)
		return g_steal_pointer(&events);
	(void)fail(error,
		   "these probes need more than the limit of %d events\n"
		   "  trace less code at once, or fetch fewer values",
		   DEFINITION_MAX_EVENTS);
	return NULL;
}

static void checksum_add_number(GChecksum *sum, uint64_t number)
{
	number = GUINT64_TO_LE(number);
	g_checksum_update(sum, (const guchar *)&number, sizeof(number));
}

static void checksum_add_string(GChecksum *sum, const char *string)
{
	g_checksum_update(sum, (const guchar *)string, (gssize)strlen(string) + 1);
}

static char *identity_of(const struct map *map, bool with_refusals)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);

	map_each (object, map)
		checksum_add_string(sum, object->build_id);
	map_each (request, map)
		checksum_add_string(sum, request->filter);
	map_each (field, map) {
		checksum_add_string(sum, field->name);
		checksum_add_string(sum, field->fetch);
		checksum_add_string(sum, field->type);
	}
	map_each (site, map) {
		const struct map_block *block = map_block(map, site->block);

		checksum_add_number(sum, site->kind);
		checksum_add_number(sum,
				    map_machine_function(map, block->machine_function)->object);
		checksum_add_number(sum, block->address);
		checksum_add_number(sum, site->fields.count);
		if (site->statements.count)
			checksum_add_number(sum,
					    map_statement(map, site->statements.first)->place.line);
		if (with_refusals && *site->refusal)
			checksum_add_string(sum, "refused");
	}
	return g_strdup_printf(DEFINITION_IDENTITY_PREFIX "%.*s", IDENTITY_DIGITS,
			       g_checksum_get_string(sum));
}

char *definition_identity(const struct map *map)
{
	return identity_of(map, false);
}

char *definition_identity_with_refusals(const struct map *map)
{
	return identity_of(map, true);
}

char *definition_place(const struct map *map, const struct map_site *site, const char *path)
{
	const struct map_object *object = map_site_object(map, site);

	if (object->kind == OBJECT_USER)
		return g_strdup_printf("%s:0x%" PRIx64, path ? path : object->path, site->offset);
	if (object->kind == OBJECT_KERNEL)
		return g_strdup_printf("%s+%" PRIu64, site->anchor, site->offset);
	return g_strdup_printf("%s:%s+%" PRIu64, object->name, site->anchor, site->offset);
}

char *definition_line(const struct map *map, const struct definition_style *style,
		      const struct definition_event *event, uint32_t site, const char *place)
{
	GString *line = g_string_new(event->returns ? "r" : "p");

	if (event->returns && !event->user)
		g_string_append_printf(line, "%d", RETURNS_PENDING);
	g_string_append_printf(line, ":%s/%s %s " DEFINITION_SITE_FIELD "=\\%u:u32 %s=\\0:u8",
			       style->group, event->name.text, place, site, style->identity);
	append_fields(line, map, map_site(map, site), true);
	return g_string_free(line, FALSE);
}

void definition_refuse(struct map *map, uint32_t site, const char *reason)
{
	struct map_site *row = map_site(map, site);

	row->refusal = map_intern(map, reason);
	if (row->kind == SITE_BLOCK)
		map_block(map, row->block)->unprobeable = row->refusal;
}
