/*
 * Enters objects, files, functions, scopes and source text in the map, each once and only if used.
 */
#pragma once

#include "debuginfo/function_info.h"

struct catalogue *catalogue_new(struct map *map);
void catalogue_free(struct catalogue *catalogue);

typedef struct catalogue Catalogue;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Catalogue, catalogue_free)

/* Adds a routine, without its blocks. The places that follow are in this body. */
uint32_t catalogue_begin_routine(struct catalogue *catalogue, const struct body *body);

/* The map will hold the text of its line, and of the lines that it is inlined at. */
struct map_place catalogue_place(struct catalogue *catalogue, struct place place);

/*
 * The map will hold the text of the whole function that `place` is in, which reaches `last_line`.
 */
void catalogue_want_function(struct catalogue *catalogue, struct place place, uint32_t last_line);

/*
 * Adds the wanted text, and all of each file that one of `specs` names whole. Call it once, last.
 */
void catalogue_add_texts(struct catalogue *catalogue, GPtrArray *specs);
