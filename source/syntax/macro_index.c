#include "source/syntax/macro_index.h"

#include "lib/util/array.h"

/* The end of a macro_rules! is found from its tokens, which are read from so many bytes. */
#define MAX_RUST_MACRO 16384

struct macro_definition {
	uint32_t offset;   /* of its name */
	uint32_t previous; /* 1 + the index of the one before with that name, or 0 */
};

static bool is_name_character(char character)
{
	return g_ascii_isalnum(character) || character == '_';
}

static guint name_hash(const void *name)
{
	guint hash = 0;

	for (const char *at = name; is_name_character(*at); at++)
		hash = hash * 33 + *at;
	return hash;
}

static gboolean names_equal(const void *a_name, const void *b_name)
{
	const char *a = a_name, *b = b_name;

	for (; is_name_character(*a) && *a == *b; a++)
		b++;
	return !is_name_character(*a) && !is_name_character(*b);
}

static const char *blanks_skip(const char *at)
{
	return at + strspn(at, " \t");
}

static void definition_add(struct macro_index *index, const char *name)
{
	const char *text = g_bytes_get_data(index->text, NULL);

	array_add(struct macro_definition, index->definitions, .offset = name - text,
		  .previous = GPOINTER_TO_UINT(g_hash_table_lookup(index->latest, name)));
	g_hash_table_insert(index->latest, (void *)name, GUINT_TO_POINTER(index->definitions->len));
}

static void include_add(struct macro_index *index, const char *at)
{
	if (*at == '"' || *at == '<')
		array_add(struct include_line, index->includes,
			  .name = g_strndup(at + 1, strcspn(at + 1, "\">\r\n")),
			  .is_quoted = *at == '"');
}

static void directives_scan(struct macro_index *index, const char *at)
{
	while ((at = strchr(at, '#'))) {
		at = blanks_skip(at + 1);
		if (names_equal(at, "define"))
			definition_add(index, blanks_skip(at + strlen("define")));
		else if (names_equal(at, "include"))
			include_add(index, blanks_skip(at + strlen("include")));
	}
}

/* Rust has no #include. A crate keeps the macros that its files share in one of these. */
static void rust_macros_scan(struct macro_index *index, const char *at)
{
	static const char *const shared[] = { "macros.rs", "macros/mod.rs", "mod.rs", "lib.rs",
					      "main.rs" };

	while ((at = strstr(at, "macro_rules!"))) {
		at = blanks_skip(at + strlen("macro_rules!"));
		definition_add(index, at);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(shared); i++)
		array_add(struct include_line, index->includes, .name = g_strdup(shared[i]),
			  .is_quoted = true);
}

struct macro_index *macro_index_new(char *directory, GBytes *text, bool is_rust)
{
	struct macro_index *index = g_new(struct macro_index, 1);

	*index = (struct macro_index){ .directory = directory,
				       .text = text,
				       .is_rust = is_rust,
				       .definitions = array_new(struct macro_definition),
				       .latest = g_hash_table_new(name_hash, names_equal),
				       .includes = array_new(struct include_line) };
	if (g_bytes_get_size(text))
		(is_rust ? rust_macros_scan : directives_scan)(index, g_bytes_get_data(text, NULL));
	return index;
}

void macro_index_free(struct macro_index *index)
{
	if (!index)
		return;
	array_each (struct include_line, include, index->includes)
		g_free(include->name);
	g_array_unref(index->includes);
	g_hash_table_unref(index->latest);
	g_array_unref(index->definitions);
	g_bytes_unref(index->text);
	g_free(index->directory);
	g_free(index);
}

/* Up to the end of the line, past escaped line ends and comments that span lines. */
static size_t directive_length(const char *start)
{
	const char *at = start;

	while (*(at += strcspn(at, "\\/\r\n")) == '\\' || *at == '/') {
		const char *close = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;

		if (close)
			at = close + 2;
		else if (*at++ == '\\' && (*at == '\r' || *at == '\n'))
			at += 1 + (at[0] == '\r' && at[1] == '\n');
	}
	return at - start;
}

void macro_index_find(const struct macro_index *index, const char *name, GPtrArray *texts)
{
	const char *text = g_bytes_get_data(index->text, NULL);

	for (uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(index->latest, name));
	     number;) {
		struct macro_definition definition =
			g_array_index(index->definitions, struct macro_definition, number - 1);
		const char *start = text + definition.offset;

		g_ptr_array_add(texts,
				g_bytes_new_static(start, index->is_rust
								  ? strnlen(start, MAX_RUST_MACRO)
								  : directive_length(start)));
		number = definition.previous;
	}
}
