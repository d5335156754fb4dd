/* Turns an lvalue into rows of the map's values, and the fields that those need. */
#pragma once

#include "preprocess/values/fetch_requests.h"
#include "preprocess/values/lvalue.h"

/* The values of one statement in the making. */
struct display {
	struct fetch_requests *requests;
	struct fetch_list *list;
	struct fetch_request *request;
	const struct surroundings *around;
	struct fields *fields;
	uint32_t first;	  /* the statement's first row in the map's values */
	GArray *subjects; /* for the filter */
	bool per_cpu;	  /* the request is added once for each `around->cpu`, from 0 up */
	bool elsewhere;	  /* no probe sees the machine at the statement's program point */
	bool unplaced;	  /* nor is it known which program point that is */
};

/* A record becomes a value for each member. Fails, with a caret, if the cast does not suit. */
bool display_add(struct display *display, const char *name, const struct lvalue *lvalue,
		 GError **error);

/* For a request that makes no sense at this statement. */
void display_add_absent(struct display *display, const char *name);
