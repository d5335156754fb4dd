#include "lib/trace/value_path.h"

#include "lib/trace/value.h"

enum chain_end {
	CHAIN_AT_ROOT,
	CHAIN_NAMELESS, /* a pipe or the like, which is in no directory */
	CHAIN_CUT,
	CHAIN_FAULT,
};

static bool pointer_read(const struct field_source *source, uint32_t position, uint64_t *pointer)
{
	return source->number(source->context, position, pointer) &&
	       *pointer >= VALUE_LEAST_POINTER && *pointer < (uint64_t)-VALUE_MAX_ERRNO;
}

static enum chain_end chain_prepend(const struct path_chain *chain,
				    const struct field_source *source, GString *text)
{
	uint64_t root = 0, dentry, parent;

	if ((chain->root != MAP_NONE && !pointer_read(source, chain->root, &root)) ||
	    !pointer_read(source, chain->dentries[0], &dentry))
		return CHAIN_FAULT;
	for (uint32_t i = 0; dentry != root; i++, dentry = parent) {
		if (i == chain->count)
			return CHAIN_CUT;

		g_autofree char *name = source->string(source->context, chain->names[i]);

		if (!name || !pointer_read(source, chain->dentries[i + 1], &parent))
			return CHAIN_FAULT;
		if (parent == dentry && g_str_equal(name, "/"))
			return root ? CHAIN_CUT : CHAIN_AT_ROOT;
		g_string_prepend(text, name);
		if (parent == dentry)
			return CHAIN_NAMELESS;
		g_string_prepend_c(text, '/');
	}
	return CHAIN_AT_ROOT;
}

/* The top mount is its own parent. */
static bool chain_is_top(const struct path_fields *path, uint32_t index,
			 const struct field_source *source)
{
	uint32_t parent =
		index + 1 < path->count ? path->chains[index + 1].mount : path->last_mount;
	uint64_t own, other;

	return path->chains[index].root == MAP_NONE ||
	       (pointer_read(source, path->chains[index].mount, &own) &&
		pointer_read(source, parent, &other) && own == other);
}

char *value_path_read(const struct path_fields *path, const struct field_source *source,
		      bool *is_cut)
{
	g_autoptr(GString) text = g_string_new(NULL);
	enum chain_end end = CHAIN_CUT;

	for (uint32_t i = 0; i < path->count; i++) {
		end = chain_prepend(&path->chains[i], source, text);
		if (end != CHAIN_AT_ROOT || chain_is_top(path, i, source))
			break;
		end = CHAIN_CUT;
	}
	if (end == CHAIN_FAULT)
		return NULL;
	*is_cut = end == CHAIN_CUT;
	return g_strconcat(*is_cut ? "..." : "",
			   text->len || end == CHAIN_NAMELESS ? text->str : "/", NULL);
}
