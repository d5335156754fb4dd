/*
 * Enters objects, files, functions, scopes and source text in the map, each once and only if used.
 */
#pragma once

#include "preprocess/lines/parsed_functions.h"
#include "source/source_filter.h"

struct map_builder *map_builder_new(struct map *map);
void map_builder_free(struct map_builder *builder);

typedef struct map_builder MapBuilder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MapBuilder, map_builder_free)

/* Adds a machine function, without its blocks. The places that follow are in this function. */
uint32_t map_builder_begin_function(struct map_builder *builder,
				    const struct function_info *debuginfo);

/* The map will hold the text of its line, and of the lines that it is inlined at. */
struct map_place map_builder_place(struct map_builder *builder, struct place place);

/*
 * The map will hold the text of the whole function that `place` is in, which reaches `last_line`.
 */
void map_builder_want_function(struct map_builder *builder, struct place place, uint32_t last_line);

/*
 * Adds the wanted text, and all of each file that one of `specs` names whole. Call it once, last.
 */
void map_builder_add_texts(struct map_builder *builder, GPtrArray *specs);

/* Last of all: settles the files' paths, and adds what map_files.h describes. */
void map_builder_describe_files(struct map_builder *builder, const struct source_filter *filter);

/* For a place in a function that has no copy here. `call` may have no file and no scope. */
struct map_place map_builder_place_in_callee(struct map_builder *builder, struct place place,
					     const struct parsed_function *callee,
					     struct place call);
