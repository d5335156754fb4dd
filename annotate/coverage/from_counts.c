/* From the counts of blocks and edges to those of lines, functions and branches. */
#include <inttypes.h>

#include "annotate/coverage/coverage.h"
#include "annotate/coverage/wrappers.h"
#include "lib/flow/needed_counts.h"
#include "lib/flow/statement_counts.h"
#include "lib/trace/line_format.h"

#define REASON_DOUBTFUL "the compiler has merged its code with that of other lines"
#define REASON_UNCOUNTED "the probes that fired do not tell which way control went here"
#define REASON_FILTER "a filter hides some of its events"

/* What the statements of one line, or the entries of one function, add up to. */
struct evidence {
	uint64_t sum;	 /* of the statements in blocks */
	uint64_t points; /* the same for probes that stand alone, which may repeat them */
	uint64_t floor;	 /* the least that the others prove */
	bool open;	 /* a count is not exact */
	bool possible;	 /* something may have run */
	bool observable; /* something could have been seen */
	bool present;
	const char *reason;
};

struct line_evidence {
	gint64 key;
	uint32_t file, line, last_line;
	struct evidence evidence;
};

struct function_evidence {
	struct evidence entries;
	bool selected, ran;   /* it has such a line */
	uint32_t last_line;   /* of its statements */
	const char *unparsed; /* why only the line table was used, or NULL */
};

struct coverage_builder {
	const struct map *map;
	const struct flow *flow;
	struct coverage *coverage;
	const char **paths;
	GHashTable *lines; /* of struct line_evidence */
	struct function_evidence *functions;
	struct in_edges in_edges;
	const bool *wrappers; /* for each function: see wrappers.h */
};

static gint64 place_key(const struct map_place *place)
{
	/* g_int64_hash() looks at the low half only. */
	return (gint64)((uint64_t)place->file << 32 |
			(uint32_t)(place->line + place->file * 40503U));
}

static struct line_evidence *builder_find_line(const struct coverage_builder *builder,
					       const struct map_place *place)
{
	gint64 key = place_key(place);

	return g_hash_table_lookup(builder->lines, &key);
}

static struct line_evidence *builder_line(struct coverage_builder *builder,
					  const struct map_place *place)
{
	struct line_evidence *line = builder_find_line(builder, place);

	if (!line) {
		line = g_new(struct line_evidence, 1);
		*line = (struct line_evidence){ .key = place_key(place),
						.file = place->file,
						.line = place->line };
		g_hash_table_add(builder->lines, line);
	}
	return line;
}

/* Why nothing could have been seen of the block, or NULL. */
static const char *block_unprobeable_reason(const struct map *map, uint32_t index)
{
	const struct map_block *block = map_block(map, index);

	if (block->site != MAP_NONE && *map_site(map, block->site)->refusal)
		return map_site(map, block->site)->refusal;
	return *block->unprobeable ? block->unprobeable : NULL;
}

/* One statement's part in the evidence. */
struct observation {
	struct count count;
	uint32_t flags;
	bool is_point;
	const char *doubt;	   /* why it is doubtful, if the map says */
	const char *unprobeable;   /* why it could not be probed, or NULL */
	const char *unsure_reason; /* another reason for an open count, or NULL */
};

static void evidence_add(struct evidence *evidence, const struct observation *observation)
{
	struct count count = observation->count;
	bool unknown = count.low == 0 && count.high > 0;
	const char *reason =
		unknown ? observation->unprobeable ?: observation->unsure_reason : NULL;
	uint64_t *sum = observation->is_point ? &evidence->points : &evidence->sum;

	evidence->present = true;
	evidence->possible |= count.high > 0;
	evidence->observable |= !(unknown && observation->unprobeable) &&
				!(observation->flags & STATEMENT_UNREACHABLE);
	if (observation->flags & STATEMENT_DOUBTFUL) {
		evidence->open |= count.high > 0 && !(observation->flags & STATEMENT_CONTINUES);
		reason = count.low ? (observation->doubt && *observation->doubt ? observation->doubt
										: REASON_DOUBTFUL)
				   : reason;
	} else if (observation->flags & STATEMENT_IMPLIED) {
		evidence->floor = MAX(evidence->floor, count.low > 0);
	} else if (observation->flags & STATEMENT_CONTINUES) {
		evidence->floor = MAX(evidence->floor, count.low);
	} else {
		*sum = coverage_count_sum(*sum, count.low);
		evidence->open |= count.high > count.low ||
				  (count.high && observation->flags & STATEMENT_AT_LEAST);
	}
	evidence->reason = evidence->reason ?: reason;
}

static struct hit_count evidence_hit_count(const struct evidence *evidence)
{
	uint64_t counted = MAX(evidence->sum, evidence->points);
	uint64_t count = MIN(MAX(counted, evidence->floor), COVERAGE_MAX_COUNT);

	if (count)
		return (struct hit_count){ STATE_HIT, count, evidence->open || count > counted };
	if (evidence->present && !evidence->possible)
		return (struct hit_count){ .state = STATE_MISSED };
	return (struct hit_count){ .state = evidence->present && !evidence->observable
						    ? STATE_UNPROBEABLE
						    : STATE_UNSURE };
}

static void builder_add_statement(struct coverage_builder *builder,
				  const struct map_statement *statement,
				  struct observation observation)
{
	const struct map_place *place = &statement->place;
	uint32_t function = place->scope == MAP_NONE
				    ? MAP_NONE
				    : map_scope(builder->map, place->scope)->function;

	if (place->file == MAP_NONE || place->line == 0 ||
	    (function != MAP_NONE && builder->wrappers[function]))
		return;
	if (function != MAP_NONE && map_function(builder->map, function)->file == place->file)
		builder->functions[function].last_line =
			MAX(builder->functions[function].last_line, place->line);
	if (statement->flags & STATEMENT_SELECTED) {
		struct line_evidence *line = builder_line(builder, place);

		evidence_add(&line->evidence, &observation);
		line->last_line = MAX(line->last_line, statement->last_line);
		if (function != MAP_NONE) {
			builder->functions[function].selected = true;
			builder->functions[function].ran |=
				observation.count.low && !(observation.flags & STATEMENT_DOUBTFUL);
		}
	}
	if ((statement->flags & (STATEMENT_ENTERS | STATEMENT_DOUBTFUL)) == STATEMENT_ENTERS &&
	    function != MAP_NONE && *statement->reason)
		builder->functions[function].unparsed = statement->reason;
	observation.flags &= ~STATEMENT_CONTINUES;
	if (statement->flags & STATEMENT_ENTERS && function != MAP_NONE)
		evidence_add(&builder->functions[function].entries, &observation);
}

/* Where the block is known to have run or not, any doubt that is left is the map's own. */
static struct observation block_observation(const struct coverage_builder *builder,
					    struct flow_point flow_point, const char *doubt)
{
	struct count count = flow_point_count(&builder->in_edges, builder->flow, flow_point);
	struct count block = builder->flow->blocks[flow_point.block];
	bool is_known = block.low || !block.high;
	bool is_certain = flow_point.flags & STATEMENT_CERTAIN;
	const char *unprobeable = block_unprobeable_reason(builder->map, flow_point.block);

	if (flow_point.flags & STATEMENT_UNOBSERVABLE)
		unprobeable = is_known ? NULL : doubt;
	return (struct observation){
		.count = count,
		.flags = flow_point.flags & ~(is_certain ? STATEMENT_DOUBTFUL : 0),
		.doubt = doubt,
		.unprobeable = unprobeable,
		.unsure_reason =
			is_known && flow_point.flags & STATEMENT_DOUBTFUL && *doubt ? doubt : NULL,
	};
}

static void builder_add_block(struct coverage_builder *builder, uint32_t block)
{
	span_each (i, map_block(builder->map, block)->statements) {
		const struct map_statement *statement = map_statement(builder->map, i);

		builder_add_statement(
			builder, statement,
			block_observation(builder, FLOW_POINT_OF(statement), statement->reason));
	}
}

static struct observation site_observation(const struct coverage_builder *builder,
					   const struct map_site *site)
{
	const struct map *map = builder->map;
	struct observation observation = { .count = builder->flow->sites[map_site_index(map, site)],
					   .is_point = true,
					   .unprobeable = *site->refusal ? site->refusal : NULL };

	if (site->request != MAP_NONE && *map_request(map, site->request)->filter) {
		observation.count.high = COUNT_UNBOUNDED;
		observation.unsure_reason = REASON_FILTER;
	}
	return observation;
}

/* Two requests may put a point each on one statement. The one that saw more speaks for both. */
static void builder_add_points(struct coverage_builder *builder)
{
	const struct map *map = builder->map;
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	map_each (site, map) {
		if (site->kind != SITE_POINT)
			continue;
		span_each (i, site->statements) {
			const struct map_statement *statement = map_statement(map, i);
			struct observation observation = site_observation(builder, site);
			char *key = g_strdup_printf("%u %u %u %u %u %u", site->block,
						    statement->place.scope, statement->place.file,
						    statement->place.line, statement->place.column,
						    statement->flags);
			const uint64_t *earlier = g_hash_table_lookup(seen, key);
			uint64_t counted = earlier ? *earlier : 0;
			uint64_t most = MAX(counted, observation.count.low);

			g_hash_table_insert(seen, key, g_memdup2(&most, sizeof(most)));
			observation.flags = statement->flags;
			observation.count.low = most - counted;
			observation.count.high -= MIN(counted, observation.count.high);
			builder_add_statement(builder, statement, observation);
		}
	}
}

/* A return proves a call, and gives its values a line to stand beside where nothing else does. */
static void builder_add_return(struct coverage_builder *builder, const struct map_site *site)
{
	struct map_statement statement = *map_statement(builder->map, site->statements.first);
	struct observation observation = site_observation(builder, site);

	if (builder_find_line(builder, &statement.place))
		return;
	for (const struct map_site *other = site + 1;
	     map_site_index(builder->map, other) < builder->map->sites->len &&
	     other->block == site->block && other->request == site->request;
	     other++)
		if (map_site_counts_calls(other))
			observation.count.low += site_observation(builder, other).count.low;
	statement.flags = STATEMENT_SELECTED;
	observation.flags = STATEMENT_CONTINUES;
	observation.count.high = COUNT_UNBOUNDED;
	observation.unsure_reason =
		observation.unsure_reason ?: "only the function's return was probed";
	builder_add_statement(builder, &statement, observation);
}

static void builder_note_lineless(struct coverage_builder *builder, const struct map_site *site)
{
	const struct map *map = builder->map;

	coverage_note(
		builder->coverage,
		"%s in %s has no line information; its %s at 0x%" PRIx64 " was hit %" PRIu64
		" times",
		map_machine_function(map, map_block(map, site->block)->machine_function)->symbol,
		map_site_object(map, site)->name,
		site->kind == SITE_RETURN ? "return probe" : "probe", site->address,
		builder->flow->sites[map_site_index(map, site)].low);
}

static bool file_contradicts(const struct coverage_file *file, const struct map *map,
			     uint32_t index)
{
	span_each (i, map_file(map, index)->texts) {
		const char *text = coverage_text(file, map_text(map, i)->line);

		if (text && !g_str_equal(text, map_text(map, i)->text))
			return true;
	}
	return false;
}

static const char *file_object_name(const struct map *map, uint32_t file)
{
	map_each (function, map)
		if (function->file == file)
			return map_object(map, function->object)->name;
	return "other";
}

/* Objects share a header, but two programs may each have a main.c of their own. */
static struct coverage_file *builder_file(struct coverage_builder *builder, uint32_t index)
{
	const struct map *map = builder->map;

	if (builder->paths[index])
		return coverage_file(builder->coverage, builder->paths[index]);

	struct coverage_file *file =
		coverage_add_file(builder->coverage, map_file(map, index)->path);

	if (file_contradicts(file, map, index)) {
		g_autofree char *path =
			g_strconcat(file_object_name(map, index), "/", file->path, NULL);

		file = coverage_add_file(builder->coverage, path);
	}
	file->location = coverage_intern(builder->coverage, map_file(map, index)->location);
	file->digest = coverage_intern(builder->coverage, map_file(map, index)->digest);
	span_each (i, map_file(map, index)->texts)
		array_add(struct coverage_text, file->texts, map_text(map, i)->line,
			  coverage_intern(builder->coverage, map_text(map, i)->text));
	builder->paths[index] = file->path;
	return file;
}

static void builder_emit_lines(struct coverage_builder *builder)
{
	GHashTableIter iterator;
	struct line_evidence *line;

	g_hash_table_iter_init(&iterator, builder->lines);
	while (g_hash_table_iter_next(&iterator, (void **)&line, NULL)) {
		struct hit_count hits = evidence_hit_count(&line->evidence);
		const char *reason = hits.state >= STATE_UNSURE
					     ? line->evidence.reason ?: REASON_UNCOUNTED
					     : NULL;
		GArray *lines = builder_file(builder, line->file)->lines;

		array_add(struct coverage_line, lines, .line = line->line,
			  .last_line = line->last_line, .hits = hits,
			  .reason = coverage_intern(builder->coverage, reason));
	}
}

static void builder_emit_function(struct coverage_builder *builder, uint32_t index)
{
	const struct map_function *function = map_function(builder->map, index);
	struct function_evidence *known = &builder->functions[index];

	if (!known->selected || function->file == MAP_NONE || function->first_line == 0)
		return;
	known->entries.floor = MAX(known->entries.floor, known->ran);

	GArray *functions = builder_file(builder, function->file)->functions;

	array_add(struct coverage_function, functions,
		  coverage_intern(builder->coverage, function->name), function->first_line,
		  function->last_line, evidence_hit_count(&known->entries));
}

/* One note for each cause, with the first function that has it. */
static void builder_note_unparsed(struct coverage_builder *builder)
{
	const struct map *map = builder->map;
	g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);

	for (int note = false; note <= true; note++)
		map_each (function, map) {
			const struct function_evidence *known =
				&builder->functions[map_function_index(map, function)];
			if (!known->selected || !known->unparsed)
				continue;

			guint count =
				GPOINTER_TO_UINT(g_hash_table_lookup(counts, known->unparsed));

			if (!note) {
				g_hash_table_insert(counts, (char *)known->unparsed,
						    GUINT_TO_POINTER(count + 1));
			} else if (g_hash_table_remove(counts, known->unparsed)) {
				g_autofree char *others =
					count > 1 ? g_strdup_printf(" and %u more", count - 1)
						  : g_strdup("");

				coverage_note(
					builder->coverage,
					"The lines of %s%s are judged by the line table alone, because %s.",
					function->name, others, known->unparsed);
			}
		}
}

static int condition_compare(const void *first, const void *second)
{
	const struct map_place *a = &((const struct map_condition *)first)->place;
	const struct map_place *b = &((const struct map_condition *)second)->place;

	return COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line) ?: COMPARE(a->column, b->column);
}

static void builder_emit_conditions(struct coverage_builder *builder)
{
	g_autoptr(GArray) rows = g_array_copy(builder->map->conditions);
	struct evidence outcomes[2] = { 0 };

	g_array_sort(rows, condition_compare);
	array_each (struct map_condition, row, rows) {
		struct observation observation =
			block_observation(builder, FLOW_POINT_OF(row), row->reason);

		evidence_add(&outcomes[row->value], &observation);
		if (row + 1 != row_end && condition_compare(row, row + 1) == 0)
			continue;
		if (builder_find_line(builder, &row->place)) {
			GArray *conditions = builder_file(builder, row->place.file)->conditions;

			array_add(struct coverage_condition, conditions, .line = row->place.line,
				  .column = row->place.column,
				  .when_true = evidence_hit_count(&outcomes[true]),
				  .when_false = evidence_hit_count(&outcomes[false]));
		}
		outcomes[false] = outcomes[true] = (struct evidence){ 0 };
	}
}

/* A branch in a helper belongs to the selected line that the helper is part of, if any. */
static bool builder_find_selected_caller(const struct coverage_builder *builder,
					 struct map_place *place)
{
	while (!builder_find_line(builder, place)) {
		if (place->scope == MAP_NONE)
			return false;
		*place = map_scope(builder->map, place->scope)->call;
	}
	return true;
}

static void builder_emit_branch(struct coverage_builder *builder, const struct map_place *place,
				uint32_t index)
{
	const struct map *map = builder->map;
	const struct map_edge *edge = map_edge(map, index);
	const struct map_block *from = map_block(map, edge->from);
	struct map_place target = line_after_edge(map, index);
	struct coverage *coverage = builder->coverage;
	struct evidence evidence = { 0 };
	const char *object =
		map_object(map, map_machine_function(map, from->machine_function)->object)->name;
	const char *to_path =
		target.file == MAP_NONE ? "" : builder->paths[target.file] ?: map_file(map, target.file)->path;
	GArray *branches = builder_file(builder, place->file)->branches;

	evidence_add(&evidence, &(struct observation){
					.count = builder->flow->edges[index],
					.unprobeable = block_unprobeable_reason(map, edge->from) });
	array_add(struct coverage_branch, branches, .line = place->line, .column = place->column,
		  .object = coverage_intern(coverage, object), .address = from->address,
		  .target = map_block(map, edge->to)->address, .taken = edge->kind == EDGE_JUMP,
		  .to_path = coverage_intern(coverage, to_path),
		  .to_line = *to_path ? target.line : 0, .hits = evidence_hit_count(&evidence));
}

static void builder_emit_branches(struct coverage_builder *builder, const struct map_block *block)
{
	struct map_place place = block->exit;

	if (!builder_find_selected_caller(builder, &place))
		return;
	span_each (i, block->edges)
		if (map_edge(builder->map, i)->kind != EDGE_FAULT)
			builder_emit_branch(builder, &place, i);
}

/* The map has text for the helpers that a path shows. Their lines have no counts here. */
static void file_trim_texts(struct coverage_file *file, const struct coverage_builder *builder)
{
	const struct map *map = builder->map;
	g_autofree bool *dropped = g_new0(bool, file->texts->len + 1);
	guint kept = 0;

	for (int selected = false; selected <= true; selected++) {
		map_each (function, map) {
			const struct function_evidence *known =
				&builder->functions[map_function_index(map, function)];
			uint32_t last_line = MAX(function->last_line, known->last_line);

			if (function->file == MAP_NONE ||
			    builder->paths[function->file] != file->path ||
			    known->selected != selected)
				continue;
			for (guint i = coverage_seek(file->texts, function->first_line);
			     i < coverage_seek(file->texts, last_line + 1); i++)
				dropped[i] = !selected;
		}
	}
	for (guint i = 0; i < file->texts->len; i++) {
		struct coverage_text text = g_array_index(file->texts, struct coverage_text, i);

		if (!dropped[i] || coverage_line(file, text.line))
			g_array_index(file->texts, struct coverage_text, kept++) = text;
	}
	g_array_set_size(file->texts, kept);
}

static void builder_apply_exclusions(struct coverage_builder *builder)
{
	map_each (exclusion, builder->map) {
		struct coverage_file *file =
			coverage_file(builder->coverage, builder->paths[exclusion->file] ?: "");

		if (file && exclusion->kind == EXCLUDE_BRANCHES) {
			coverage_remove_branches(file, exclusion->first_line, exclusion->last_line);
		} else if (file) {
			coverage_remove_lines(file, exclusion->first_line, exclusion->last_line);
			coverage_remove_empty_functions(file);
		}
	}
}

static void builder_gather(struct coverage_builder *builder)
{
	const struct map *map = builder->map;

	for (uint32_t block = 0; block < map->blocks->len; block++)
		builder_add_block(builder, block);
	builder_add_points(builder);
	map_each (site, map) {
		if (site->kind == SITE_BLOCK || site->flags & SITE_IMPLICIT || *site->refusal ||
		    (site->kind == SITE_RETURN && !map_site_counts_calls(site)))
			continue;
		if (map_statement(map, site->statements.first)->place.file == MAP_NONE)
			builder_note_lineless(builder, site);
		else if (site->kind == SITE_RETURN)
			builder_add_return(builder, site);
	}
}

static void builder_emit(struct coverage_builder *builder)
{
	const struct map *map = builder->map;
	struct coverage *coverage = builder->coverage;
	g_autoptr(Demand) demand = demand_new(map);

	map_each (object, map)
		array_add(struct coverage_object, coverage->objects, object->kind,
			  coverage_intern(coverage, object->name),
			  coverage_intern(coverage, object->path),
			  coverage_intern(coverage, object->build_id));
	map_each (request, map) {
		if (!*request->filter)
			continue;
		coverage_note(coverage, "'%s' was counted only where %s", request->spec,
			      request->filter);
		coverage->incomplete = true;
	}
	builder_emit_lines(builder);
	builder_emit_conditions(builder);
	builder_note_unparsed(builder);
	for (uint32_t function = 0; function < map->functions->len; function++)
		builder_emit_function(builder, function);
	map_each (block, map)
		if (demand->branches[map_block_index(map, block)])
			builder_emit_branches(builder, block);
	coverage_normalise(coverage);
	array_each (struct coverage_file, file, coverage->files)
		file_trim_texts(file, builder);
	builder_apply_exclusions(builder);
}

struct coverage *coverage_from_flow_naming(const struct map *map, const struct flow *flow,
					   const char **paths)
{
	g_autoptr(GHashTable) lines =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autofree struct function_evidence *functions =
		g_new0(struct function_evidence, map->functions->len + 1);
	g_autofree bool *wrappers = wrappers_find(map);
	struct coverage_builder builder = { .map = map,
					    .flow = flow,
					    .coverage = coverage_new(),
					    .paths = paths,
					    .lines = lines,
					    .functions = functions,
					    .wrappers = wrappers };

	for (guint i = 0; i < map->files->len; i++)
		paths[i] = NULL;
	in_edges_init(&builder.in_edges, map);
	builder_gather(&builder);
	builder_emit(&builder);
	in_edges_clear(&builder.in_edges);
	return builder.coverage;
}

struct coverage *coverage_from_flow(const struct map *map, const struct flow *flow)
{
	g_autofree const char **paths = g_new(const char *, map->files->len + 1);

	return coverage_from_flow_naming(map, flow, paths);
}
