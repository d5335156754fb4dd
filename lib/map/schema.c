#include "lib/map/schema.h"

/* clang-format off */
#define CELL(row, field, type, limit) CELL_NAMED(#field, row, field, type, limit)
#define CELL_NAMED(name, row, field, type, limit) { name, offsetof(struct map_##row, field), type, limit }
#define NUMBER(row, field) CELL(row, field, COLUMN_NUMBER, 0)
#define BELOW(row, field, limit) CELL(row, field, COLUMN_NUMBER, limit)
#define WIDE(row, field) CELL(row, field, COLUMN_WIDE, 0)
#define STRING(row, field) CELL(row, field, COLUMN_STRING, 0)
#define TEXT(row, field) CELL(row, field, COLUMN_TEXT, 0)
#define WORD(row, field) CELL(row, field, COLUMN_WORD, 0)
#define INDEX(row, field, table) CELL(row, field, COLUMN_INDEX, offsetof(struct map, table))
#define OPTIONAL(row, field, table) CELL(row, field, COLUMN_OPTIONAL, offsetof(struct map, table))
/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments name members. */
#define SPAN_OF(row, field, table) \
	NUMBER(row, field.first), CELL(row, field.count, COLUMN_COUNT, offsetof(struct map, table))
#define SPAN(row, table) SPAN_OF(row, table, table)
#define PLACE(row, field, SCOPE) \
	OPTIONAL(row, field.file, files), BELOW(row, field.line, LINE_LIMIT), \
	NUMBER(row, field.column), SCOPE(row, field.scope, scopes)
/* NOLINTEND(bugprone-macro-parentheses) */
#define TABLE(row, ...) TABLE_NAMED(#row "s", row, __VA_ARGS__)
#define TABLE_NAMED(name, row, ...) \
	{ name, offsetof(struct map, row##s), sizeof(struct map_##row), \
	  (const struct column[]){ __VA_ARGS__, { 0 } } }

#define LINE_LIMIT (MAP_MAX_LINE + 1)

const struct table map_tables[] = {
	TABLE(object,
	      BELOW(object, kind, OBJECT_KINDS), NUMBER(object, machine), STRING(object, name),
	      STRING(object, path), WORD(object, build_id)),
	TABLE(request,
	      STRING(request, spec), STRING(request, filter)),
	TABLE(file,
	      TEXT(file, path), SPAN(file, texts), TEXT(file, location), WORD(file, digest)),
	TABLE(exclusion,
	      INDEX(exclusion, file, files), BELOW(exclusion, kind, EXCLUSION_KINDS),
	      BELOW(exclusion, first_line, LINE_LIMIT), BELOW(exclusion, last_line, LINE_LIMIT)),
	TABLE(text,
	      BELOW(text, line, LINE_LIMIT), TEXT(text, text)),
	TABLE(function,
	      TEXT(function, name), INDEX(function, object, objects), OPTIONAL(function, file, files),
	      BELOW(function, first_line, LINE_LIMIT), BELOW(function, last_line, LINE_LIMIT)),
	TABLE(scope,
	      INDEX(scope, function, functions), PLACE(scope, call, OPTIONAL)),
	TABLE_NAMED("routines", machine_function,
	      TEXT(machine_function, symbol), INDEX(machine_function, object, objects), INDEX(machine_function, scope, scopes),
	      NUMBER(machine_function, flags), SPAN(machine_function, blocks)),
	TABLE(block,
	      WIDE(block, address), NUMBER(block, size),
	      CELL_NAMED("routine", block, machine_function, COLUMN_INDEX,
			 offsetof(struct map, machine_functions)),
	      BELOW(block, end, BLOCK_ENDS), NUMBER(block, flags), SPAN(block, edges),
	      SPAN(block, statements), PLACE(block, exit, INDEX), OPTIONAL(block, site, sites),
	      TEXT(block, callee), WIDE(block, callee_address), TEXT(block, unprobeable)),
	TABLE(edge,
	      INDEX(edge, from, blocks), INDEX(edge, to, blocks), BELOW(edge, kind, EDGE_KINDS)),
	TABLE(statement,
	      PLACE(statement, place, INDEX), INDEX(statement, block, blocks),
	      OPTIONAL(statement, edge, edges), NUMBER(statement, flags), NUMBER(statement, depth),
	      SPAN(statement, values), BELOW(statement, last_line, LINE_LIMIT),
	      TEXT(statement, reason), NUMBER(statement, via)),
	TABLE(condition,
	      PLACE(condition, place, INDEX), INDEX(condition, block, blocks),
	      OPTIONAL(condition, edge, edges), BELOW(condition, value, 2), NUMBER(condition, flags),
	      TEXT(condition, reason), NUMBER(condition, via)),
	TABLE(site,
	      BELOW(site, kind, SITE_KINDS), NUMBER(site, flags), INDEX(site, block, blocks),
	      OPTIONAL(site, request, requests), WIDE(site, address), WORD(site, anchor),
	      WIDE(site, offset), WIDE(site, moves), SPAN(site, statements), SPAN(site, fields),
	      SPAN_OF(site, stack, values), STRING(site, filter), TEXT(site, refusal),
	      NUMBER(site, test.mask), BELOW(site, test.truth, 1 << 16)),
	TABLE(field,
	      WORD(field, name), WORD(field, fetch), WORD(field, type), NUMBER(field, pointer),
	      CELL_NAMED("witness", field, fault_check, COLUMN_NUMBER, 0)),
	TABLE(value,
	      TEXT(value, name), TEXT(value, expression),
	      WORD(value, formula), TEXT(value, absence),
	      OPTIONAL(value, type, types)),
	TABLE(type,
	      TEXT(type, name), BELOW(type, format, TYPE_FORMATS), NUMBER(type, flags),
	      BELOW(type, bits, 65), BELOW(type, length, MAP_MAX_LENGTH + 1), SPAN(type, enumerators)),
	TABLE(enumerator,
	      WIDE(enumerator, number), TEXT(enumerator, name)),
	TABLE(frame,
	      WIDE(frame, space), WIDE(frame, address), TEXT(frame, function), TEXT(frame, path),
	      TEXT(frame, object), BELOW(frame, line, LINE_LIMIT), NUMBER(frame, flags),
	      WIDE(frame, offset), WIDE(frame, size), WIDE(frame, return_at), WIDE(frame, link_at)),
	{ 0 },
};
/* clang-format on */
