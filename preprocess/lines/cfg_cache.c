#include "preprocess/lines/cfg_cache.h"

#include <string.h>

enum {
	LINE_HAS_ROW = 1 << 0,
	LINE_HAS_STATEMENT = 1 << 1
};

struct file_notes {
	GArray *lines;	       /* uint8_t flags, by line number */
	GHashTable *functions; /* from a declaration's line to its source CFG, which may be NULL */
};

struct cfg_cache {
	GHashTable *notes; /* by struct source_file */
	GPtrArray *files;
};

static void file_notes_free(struct file_notes *notes)
{
	g_array_unref(notes->lines);
	g_hash_table_unref(notes->functions);
	g_free(notes);
}

struct cfg_cache *cfg_cache_new(void)
{
	struct cfg_cache *cfgs = g_new(struct cfg_cache, 1);

	cfgs->notes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_notes_free);
	cfgs->files = g_ptr_array_new();
	return cfgs;
}

void cfg_cache_free(struct cfg_cache *cfgs)
{
	g_hash_table_unref(cfgs->notes);
	g_ptr_array_unref(cfgs->files);
	g_free(cfgs);
}

static void line_note(struct cfg_cache *cfgs, const struct place *place, uint8_t flags)
{
	struct file_notes *notes = g_hash_table_lookup(cfgs->notes, place->file);

	if (!place->file)
		return;
	if (!notes) {
		notes = g_new(struct file_notes, 1);
		notes->lines = array_new(uint8_t);
		notes->functions =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)source_cfg_free);
		g_hash_table_insert(cfgs->notes, place->file, notes);
		g_ptr_array_add(cfgs->files, place->file);
	}
	if (place->line >= notes->lines->len)
		g_array_set_size(notes->lines, place->line + 1);
	g_array_index(notes->lines, uint8_t, place->line) |= flags;
}

void cfg_cache_note(struct cfg_cache *cfgs, const struct function_info *debuginfo,
		    const bool *wanted)
{
	array_each (struct row, row, debuginfo->rows)
		if (wanted[row->place.scope])
			line_note(cfgs, &row->place,
				  LINE_HAS_ROW | (row->begins ? LINE_HAS_STATEMENT : 0));
	array_each (struct scope, scope, debuginfo->scopes) {
		if (wanted[scope->declared.scope])
			line_note(cfgs, &scope->declared, 0);
		if (scope->depth && wanted[scope->call.scope])
			line_note(cfgs, &scope->call,
				  LINE_HAS_ROW | (function_info_scope_has_markers(debuginfo,
										  scope->call.scope)
							  ? 0
							  : LINE_HAS_STATEMENT));
	}
}

GPtrArray *cfg_cache_files(const struct cfg_cache *cfgs)
{
	return g_ptr_array_ref(cfgs->files);
}

static uint8_t line_flags(const struct file_notes *notes, uint32_t line)
{
	return notes && line < notes->lines->len ? g_array_index(notes->lines, uint8_t, line) : 0;
}

bool cfg_cache_has_statement(const struct cfg_cache *cfgs, const struct source_file *file,
			     uint32_t line)
{
	return line_flags(g_hash_table_lookup(cfgs->notes, file), line) & LINE_HAS_STATEMENT;
}

static bool lines_have_rows(const void *notes, uint32_t first, uint32_t last)
{
	while (first <= last && !line_flags(notes, first))
		first++;
	return first <= last;
}

/* Text that has been edited since the build has rows on its comments and blank lines. */
static bool cfg_fits(const struct source_cfg *cfg, const struct source_file *file,
		     const struct file_notes *notes)
{
	for (uint32_t line = source_cfg_node(cfg, 0)->line; line <= cfg->last_line; line++)
		if (line_flags(notes, line) && source_cfg_find(cfg, line, 0) == MAP_NONE &&
		    !strpbrk(file->lines->pdata[line - 1], "{}:;") &&
		    !strstr(file->lines->pdata[line - 1], "else"))
			return false;
	return true;
}

static void nodes_note_reported(struct source_cfg *cfg, const struct file_notes *notes)
{
	array_each (struct source_node, node, cfg->nodes)
		for (uint32_t line = node->line; line <= node->last_line; line++)
			node->reported |= line_flags(notes, line) & LINE_HAS_STATEMENT;
}

const struct source_cfg *cfg_cache_get(struct cfg_cache *cfgs, const struct place *declared)
{
	const struct source_file *file = declared->file;
	struct file_notes *notes = g_hash_table_lookup(cfgs->notes, file);
	void *key = GUINT_TO_POINTER(declared->line), *cfg;

	if (!notes || !file->lines || file->suspect)
		return NULL;
	if (g_hash_table_lookup_extended(notes->functions, key, NULL, &cfg))
		return cfg;
	cfg = source_cfg_read(file, declared->line, declared->column, lines_have_rows, notes);
	if (cfg && !cfg_fits(cfg, file, notes))
		g_clear_pointer(&cfg, source_cfg_free);
	if (cfg)
		nodes_note_reported(cfg, notes);
	g_hash_table_insert(notes->functions, key, cfg);
	return cfg;
}
