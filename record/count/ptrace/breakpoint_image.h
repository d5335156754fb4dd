/* Keeps a table's breakpoints in the processes that load its file. It runs in the tracer. */
#pragma once

#include "record/count/ptrace/breakpoint_table.h"
#include "record/ptrace/tracer.h"

/* What the images of one table share. It is a tracer_client's file. */
struct watched_file *watched_file_new(struct breakpoint_table table);
void watched_file_free(struct watched_file *file);

/* The image functions of struct tracer_client. */
void *breakpoint_image_new(void *data, struct address_space *space, uint64_t bias);
void *breakpoint_image_fork(void *data, struct address_space *child, bool quiescent);
bool breakpoint_image_trap(void *data, const struct trap *trap, uint64_t *resume);
void breakpoint_image_release(void *data);
void breakpoint_image_free(void *data);
