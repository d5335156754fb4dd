#include "preprocess/site_fetches.h"

#include "lib/map/stack_fields.h"
#include "preprocess/values/current_task.h"
#include "preprocess/values/value_rows.h"

struct capture {
	struct fetch_requests *requests;
	const struct flowgraph *graph;
	struct object_notes *notes; /* these two are made when they are first needed */
	struct frame_facts frame;
	GHashTable *variables; /* by scope */
	GHashTable *named;     /* the pairs of scope and request whose names the request has */

	/* The site in the making. */
	uint64_t address;
	bool result_pending; /* it is at a tail call */
	GPtrArray *pool;
	struct fields fields;
	struct map_span stack;
};

struct capture *capture_new(struct fetch_requests *requests, const struct flowgraph *graph)
{
	struct capture *capture = g_new(struct capture, 1);

	*capture = (struct capture){
		.requests = requests,
		.graph = graph,
		.variables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		.named = g_hash_table_new(NULL, NULL),
		.pool = term_pool_new(),
	};
	fields_init(&capture->fields, requests->map, graph->debuginfo->object,
		    graph->debuginfo->entry);
	return capture;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	g_hash_table_unref(capture->variables);
	g_hash_table_unref(capture->named);
	g_ptr_array_unref(capture->pool);
	fields_clear(&capture->fields);
	g_free(capture);
}

static const struct frame_facts *capture_frame(struct capture *capture)
{
	if (!capture->notes) {
		capture->notes =
			fetch_requests_notes(capture->requests, capture->graph->debuginfo->object);
		capture->frame = frame_study(capture->graph, capture->notes->cfi);
	}
	return &capture->frame;
}

uint64_t capture_entry(struct capture *capture, const struct selection *selection)
{
	const struct flowgraph *graph = capture->graph;

	if (selection->kind == SELECT_RETURN)
		return graph->disassembly->entry;
	if (selection->kind != SELECT_ENTRY || !graph->debuginfo->rows->len ||
	    !fetch_list_is_variables(fetch_list_of(capture->requests, selection->request)))
		return graph->debuginfo->entry;

	const struct frame_facts *frame = capture_frame(capture);
	uint32_t after = disassembly_find_start(graph->disassembly, frame->prologue_end);

	if (frame->optimised || after == MAP_NONE ||
	    disassembly_at(graph->disassembly, after)->hazard ||
	    frame_loops_before(frame, frame->prologue_end))
		return graph->debuginfo->entry;
	return frame->prologue_end;
}

static const struct term *saved_term(const struct capture *capture, const struct saved *saved,
				     const struct term *cfa)
{
	if (saved->kind == SAVED_IN_REGISTER)
		return term_source(capture->pool, capture->frame.abi->names[saved->where]);
	if (saved->kind == SAVED_IN_FRAME)
		return term_load(term_add(cfa, saved->where), 64, 0);
	return term_absent(capture->pool, ABSENT_UNREACHABLE);
}

static void stack_add_part(struct capture *capture, const struct term *term, unsigned int words)
{
	struct map *map = capture->requests->map;
	g_autoptr(GString) formula = g_string_new(NULL);
	g_autofree char *type = g_strdup_printf("x64[%u]", words);
	uint32_t field = MAP_NONE;

	if (words)
		field = fields_add_memory(&capture->fields, NULL, term_load(term, 64, 0), type,
					  8 * words);
	if (field != MAP_NONE)
		g_string_printf(formula, "$%u", field);
	else if (words || !fields_add_formula(&capture->fields, term, formula))
		g_string_truncate(formula, 0);
	map_add(value, map, .name = "", .expression = "", .formula = map_intern(map, formula->str),
		.absence = "", .type = MAP_NONE);
}

/*
 * The caller's registers and, if `whole`, the memory above its stack pointer, as enum stack_part
 * has them. `returned_to` is the address at which the caller goes on, if the call is over.
 */
static void stack_add(struct capture *capture, struct cfi_rule rule, uint64_t returned_to,
		      bool whole)
{
	const struct abi *abi = capture_frame(capture)->abi;
	const struct term *cfa = term_add(term_source(capture->pool, abi->names[rule.base]),
					  returned_to ? abi->caller_cfa : rule.offset);
	const struct term *bottom = term_add(cfa, -abi->caller_cfa);
	const struct term *link = saved_term(capture, &rule.frame_pointer, cfa);

	capture->stack = (struct map_span){ capture->requests->map->values->len,
					    whole ? STACK_PARTS : STACK_POINTER + 1 };
	stack_add_part(capture,
		       returned_to ? term_address(capture->pool, returned_to, NULL)
				   : saved_term(capture, &rule.return_address, cfa),
		       0);
	stack_add_part(capture, bottom, 0);
	if (!whole)
		return;
	stack_add_part(capture, link, 0);
	for (int i = 0; i < STACK_WINDOWS; i++)
		stack_add_part(capture, term_add(bottom, 8 * STACK_WINDOW_WORDS * i),
			       STACK_WINDOW_WORDS);
	for (int i = 0; i < STACK_LINKS; i++, link = term_load(link, 64, 0))
		stack_add_part(capture, link, 2);
}

static void capture_reset(struct capture *capture, uint64_t address)
{
	fields_reset(&capture->fields);
	g_ptr_array_set_size(capture->pool, 0);
	capture->address = address;
	capture->result_pending = false;
	capture->stack = (struct map_span){ 0 };
}

void capture_begin(struct capture *capture, uint64_t address)
{
	struct object *object = capture->graph->debuginfo->object;
	struct cfi_rule rule;

	capture_reset(capture, address);
	if (capture->requests->stacks && object->kind == OBJECT_USER && address &&
	    frame_rule_at(capture_frame(capture), address, &rule))
		stack_add(capture, rule, 0, true);
}

void capture_begin_return(struct capture *capture, const struct return_point *point, bool paired)
{
	bool whole = capture->requests->stacks && point->flags & (SITE_EXITS | SITE_AFTER_CALL);

	/* A return's values are all described as from the entry. */
	capture_reset(capture, capture->graph->disassembly->entry);
	capture->result_pending = point->flags & SITE_TAIL_CALL;
	if (whole || paired)
		stack_add(capture, point->frame,
			  point->flags & SITE_AFTER_CALL ? point->address : 0, whole);
}

static uint32_t view_of_entry(const struct function_info *debuginfo,
			      const struct placement *placement)
{
	const struct scope *scope = function_info_scope(debuginfo, placement->place.scope);
	uint32_t first = address_search(debuginfo->rows, placement->address);

	if (placement->address == scope->entry)
		return scope->entry_view;
	for (uint32_t i = first; i < debuginfo->rows->len &&
				 function_info_row(debuginfo, i)->address == placement->address;
	     i++)
		if (function_info_row(debuginfo, i)->place.scope == placement->place.scope)
			return i - first;
	return placement->place.scope ? NO_VIEW : 0;
}

static GArray *variables_in(struct capture *capture, uint32_t scope,
			    const struct selection *selection)
{
	struct fetch_list *list = fetch_list_of(capture->requests, selection->request);
	GArray *variables = g_hash_table_lookup(capture->variables, GUINT_TO_POINTER(scope));

	if (!variables) {
		variables = variables_of_scope(capture->graph->debuginfo, scope);
		g_hash_table_insert(capture->variables, GUINT_TO_POINTER(scope), variables);
	}
	if (g_hash_table_add(capture->named,
			     GSIZE_TO_POINTER((gsize)scope << 32 | selection->request)))
		array_each (struct variable, variable, variables)
			if (!variable_is_machinery(variable))
				g_ptr_array_add(list->variable_names, (char *)variable->name);
	return variables;
}

static void wildcard_expand(struct display *display)
{
	const struct surroundings *around = display->around;
	struct viewpoint viewpoint = { around->program_point.frame->graph->debuginfo,
				       around->program_point.place, around->program_point.address };
	enum root_kind root = display->request->expression->root;
	enum visibility visibility;

	array_each (struct variable, variable, around->variables) {
		if (root == (variable->is_parameter ? ROOT_LOCALS : ROOT_PARAMETERS) ||
		    variable_is_machinery(variable) ||
		    variables_find(around->variables, variable->name, &viewpoint, &visibility) !=
			    variable ||
		    visibility != VISIBLE)
			continue;

		struct lvalue lvalue = lvalue_of_variable(variable, around);

		display_add(display, variable->name, &lvalue, NULL);
	}
}

static void request_grant(struct display *display)
{
	struct fetch_request *request = display->request;
	const struct surroundings *around = display->around;
	bool is_wild = expression_is_wildcard(request->expression);
	GError **error = request->error || request->resolved ? NULL : &request->error;
	struct lvalue lvalue;

	if (is_wild && around->program_point.frame->graph->debuginfo->described &&
	    !around->at_return) {
		wildcard_expand(display);
		request->resolved = true;
	} else if (lvalue_resolve(&lvalue, request->expression, around, error) &&
		   display_add(display, request->name, &lvalue, error)) {
		request->resolved = true;
		display->list->result_in_doubt |=
			request->expression->root == ROOT_RESULT &&
			frame_has_private_convention(around->program_point.frame);
	} else if (!is_wild) {
		display_add_absent(display, request->name);
	}
}

static void request_grant_on_each_cpu(struct display *display, struct surroundings *around)
{
	struct object *kernel =
		expression_is_of_current(display->request->expression, display->fields->object)
			? finder_object(around->finder, NULL, NULL)
			: NULL;
	unsigned int cpus = kernel && !display->requests->list_only ? current_task_cpus(kernel) : 0;

	display->per_cpu = cpus > 0;
	for (around->cpu = 0; around->cpu < MAX(cpus, 1); around->cpu++)
		request_grant(display);
	display->list->crowded_by_cpus |= display->per_cpu && display->fields->is_full;
}

static struct surroundings surroundings_of(struct capture *capture,
					   const struct selection *selection,
					   const struct placement *placement)
{
	const struct frame_facts *frame = capture_frame(capture);
	const struct spec *spec = selection->spec;

	return (struct surroundings){
		.program_point = { frame, capture->pool, placement->place, placement->address,
				   selection->kind == SELECT_ADDRESS ? LAST_VIEW
				   : selection->kind >= SELECT_ENTRY
					   ? view_of_entry(capture->graph->debuginfo, placement)
					   : placement->view },
		.variables = variables_in(capture, placement->place.scope, selection),
		.reach = spec->kind == SPEC_PATH || spec_is_glob(spec->place ?: "") ? REACH_EXTERNAL
										    : REACH_ALL,
		.globals = capture->notes->globals,
		.types = capture->notes->types,
		.finder = capture->requests->finder,
		.at_return = selection->kind == SELECT_RETURN,
		.result_pending = capture->result_pending,
	};
}

const char *capture_statement(struct capture *capture, const struct selection *selection,
			      const struct placement *placement, struct map_span *values)
{
	struct map *map = capture->requests->map;
	struct fetch_list *list = fetch_list_of(capture->requests, selection->request);

	if (!list->items->len && !list->filter)
		return "";

	struct surroundings around = surroundings_of(capture, selection, placement);
	g_autoptr(GArray) subjects = array_new(struct subject);
	struct display display = {
		.requests = capture->requests,
		.list = list,
		.around = &around,
		.fields = &capture->fields,
		.first = values->count ? values->first : map->values->len,
		.subjects = subjects,
		.elsewhere =
			capture->address < placement->address ||
			capture->address > frame_skip_inert(&capture->frame, placement->address),
	};

	/* The line is known to have run, but the state that it saw is not. */
	if (around.program_point.view == NO_VIEW)
		display.elsewhere = display.unplaced = true;
	list->tried = true;
	if (!list->debuginfo || !list->debuginfo->described)
		list->debuginfo = capture->graph->debuginfo;
	array_each (struct fetch_request, request, list->items) {
		display.request = request;
		request_grant_on_each_cpu(&display, &around);
	}
	*values = (struct map_span){ display.first, map->values->len - display.first };
	list->crowded |= capture->fields.is_full;
	if (!list->filter)
		return "";

	g_autofree char *filter = filter_spell(list->filter, &capture->fields, subjects);

	return filter ? map_intern(map, filter) : NULL;
}

void capture_finish(struct capture *capture, uint32_t index)
{
	struct map_site *site = map_site(capture->requests->map, index);

	site->flags |= capture->requests->stacks ? SITE_STACK : 0;
	if (!capture->fields.rows->len)
		return;
	site->fields = fields_commit(&capture->fields);
	site->stack = capture->stack;
	/* The fields hold at this instruction alone. */
	site->moves = 0;
}
