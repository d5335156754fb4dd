/*
 * A 64-bit number in terms of the machine's state at a site. Terms never change, live as long as
 * their pool, and are never NULL: one that cannot be had is absent, and so is all that uses it.
 */
#pragma once

#include <glib.h>

#include "lib/map/formula.h"

/* Why a value is absent. */
#define ABSENT_OPTIMISED "optimised out"
#define ABSENT_UNREACHABLE "not fetched" /* it exists, but a probe cannot get at it there */
#define ABSENT_PENDING "not yet computed"
#define ABSENT_REGISTER "in a floating-point register"
#define ABSENT_THREAD "thread-local"
#define ABSENT_CPU "per-CPU"
#define ABSENT_AGGREGATE "name a member"

enum term_kind {
	TERM_ABSENT, /* `text` says why */
	TERM_NUMBER,
	TERM_ADDRESS, /* `number` at link time, or the kernel's symbol `text` */
	TERM_SOURCE,  /* `text` in the kernel's syntax: a register, $stack3 */
	TERM_LOAD,    /* `bits` at the address `left` */
	TERM_BITS,    /* `bits` of `left`, a source or a load, from bit `number` up */
	TERM_OPERATION,
};

enum load_flag {
	LOAD_MAY_FAULT = 1 << 0, /* it follows a pointer that the program holds */
	LOAD_USER = 1 << 1,	 /* of user memory, from the kernel */
};

struct term {
	GPtrArray *pool;
	enum term_kind kind;
	enum formula_operator operation;
	const struct term *left, *right;
	const char *text;
	uint64_t number;
	unsigned int bits, flags;
	unsigned int weight; /* the number of terms in it */
};

/* Unreference it to free its terms. */
GPtrArray *term_pool_new(void);

const struct term *term_absent(GPtrArray *pool, const char *reason);
const struct term *term_number(GPtrArray *pool, uint64_t number);
const struct term *term_address(GPtrArray *pool, uint64_t address, const char *symbol);
const struct term *term_source(GPtrArray *pool, const char *text);
const struct term *term_load(const struct term *address, unsigned int bits, unsigned int flags);
const struct term *term_bits(const struct term *term, unsigned int shift, unsigned int bits);
const struct term *term_extend(const struct term *term, unsigned int bits, bool is_signed);
const struct term *term_add(const struct term *term, uint64_t number);
const struct term *term_combine(enum formula_operator operation, const struct term *left,
				const struct term *right);

/* The inverse of term_add(). `addend` may come out as 0. */
const struct term *term_split(const struct term *term, uint64_t *addend);
