/*
 * What ran, in terms of the source: the model behind every report. It holds no reference to a map,
 * so results of different runs can be saved, merged and compared.
 *
 * Strings belong to the coverage, are valid UTF-8 and are never NULL unless that is said. They are
 * other people's text, and may hold control characters and markup.
 */
#pragma once

#include "lib/flow/solver.h"

enum state {
	STATE_HIT,
	STATE_MISSED,
	STATE_UNSURE, /* it may or may not have run */
	STATE_UNPROBEABLE,
	STATES
};

/* "hit", "missed", "unsure" and "unprobeable". */
extern const char *const state_names[STATES];

/* What is known of a line, a function or a branch. */
struct hit_count {
	enum state state;
	uint64_t count; /* above 0 just when it is hit */
	bool at_least;	/* it was hit, and may have run more often than `count` */
};

/* Whether a format that knows only "ran" and "did not run" may count it. */
static inline bool hit_count_is_judged(const struct hit_count *hits)
{
	return hits->state == STATE_HIT || hits->state == STATE_MISSED;
}

/* Set only where one run hit the line and the other missed it. */
enum diff_mark {
	DIFF_NONE,
	DIFF_ONLY_HERE,
	DIFF_ONLY_BASE,
};

#define COVERAGE_MAX_SAMPLES 4

/* In nanoseconds, with its callees and without the probes' overhead. */
struct line_time {
	uint64_t total; /* 0 if it was not measured, or is below the noise */
	uint64_t asleep, max;
	bool sleep_is_known;
};

void line_time_add(struct line_time *sum, const struct line_time *more);

struct coverage_line {
	uint32_t line;	    /* from 1 */
	uint32_t last_line; /* where the longest statement that starts on it ends, or 0 */
	struct hit_count hits;
	const char *reason; /* why it is unprobeable or unsure, or "" */
	enum diff_mark diff;
	struct hit_count base; /* in a diff; unsure if the base does not have the line */
	/* The first different sets of values, each like `ret=-22 name="x"`. NULL after the last. */
	const char *samples[COVERAGE_MAX_SAMPLES];
	bool at_return[COVERAGE_MAX_SAMPLES]; /* and not from before the line ran */
	bool more_samples;		      /* there were others */
	struct line_time time;
};

struct coverage_function {
	const char *name;
	uint32_t first_line, last_line;
	struct hit_count hits; /* its calls, over all its copies */
};

/* One way out of a conditional branch or a jump table, in one copy of the code. */
struct coverage_branch {
	uint32_t line, column;
	const char *object; /* its name */
	uint64_t address,
		target;	     /* of the blocks; the ways of one branch share object and address */
	bool taken;	     /* the jump, rather than the fall to the next instruction */
	const char *to_path; /* "" with to_line 0 if it leads to no line */
	uint32_t to_line;
	struct hit_count hits;
};

/* An operand of `&&` or `||`, or a whole test that has neither, over all copies of its code. */
struct coverage_condition {
	uint32_t line, column;
	struct hit_count when_true, when_false;
};

struct coverage_text {
	uint32_t line;
	const char *text;
};

/* Every array is in order of line. Lines without code are left out of `lines`. */
struct coverage_file {
	const char *path;
	const char *location; /* its absolute path where it was planned, or "" */
	const char *digest;   /* of its whole text, or "" if that was not known */
	GArray *lines;	      /* struct coverage_line */
	GArray *functions;    /* struct coverage_function */
	GArray *branches;     /* struct coverage_branch; the ways of one branch are adjacent */
	GArray *conditions;   /* struct coverage_condition */
	GArray *texts;	      /* struct coverage_text; may have gaps, or be empty */
};

struct coverage_object {
	enum object_kind kind;
	const char *name, *path, *build_id;
};

struct coverage_step {
	const char *path; /* of one of the files; NULL where events were lost */
	uint32_t line;
	uint32_t depth;	      /* of traced calls */
	uint64_t time;	      /* in nanoseconds */
	const char *values;   /* like a sample, or "" */
	const char *function; /* if it is the first step of a call, or its return; else "" */
	bool at_return;
};

#define COVERAGE_MAX_PATHS 64
#define COVERAGE_MAX_STEPS 50000 /* in all paths together */

/* The selected lines that one task ran, in order. Only a trace gives these, and none is saved. */
struct coverage_path {
	int pid;
	const char *comm;
	const char *context; /* "task", "softirq", "hardirq" or "NMI" */
	GArray *steps;	     /* struct coverage_step */
	bool cut;	     /* the task went on past the limit */
};

/* What one of the two traces of --diverge did where their paths part. */
struct divergence_side {
	const char *trace;
	const char *call;      /* like "may_open(flag=2) = -13 (EACCES)" */
	const char *way;       /* the condition was "true" or "false"; "" if that is not known */
	const char *values;    /* like a sample, or "" */
	const char *next_path; /* "" with next_line 0 if no line followed */
	uint32_t next_line;
};

/* The last line that both paths ran. */
struct coverage_divergence {
	bool sought;
	const char *path, *function; /* NULL, as is all that follows, if the paths do not part */
	uint32_t line, column;	     /* that of the condition, or 0 */
	struct divergence_side here, base;
};

struct coverage {
	GArray *files;	   /* struct coverage_file, in order of path */
	GArray *objects;   /* struct coverage_object */
	GArray *paths;	   /* struct coverage_path */
	bool paths_cut;	   /* there were more tasks */
	const char *scope; /* what was watched, like "the command `ls` and its children" */
	uint64_t lost;	   /* events that were lost, or hits that the kernel missed */
	bool incomplete;   /* lines are unsure for want of events, as under a filter */
	GPtrArray *notes;  /* sentences on what limits the result; every report shows them */
	const char *name;  /* of the files that it was read from, or NULL for a run just made */
	const char *base;  /* the name of what it is compared with, or NULL if it is no diff */
	bool is_patch;	   /* it holds only the lines that a diff changes */
	struct coverage_divergence divergence;
	GStringChunk *strings;
};

struct coverage *coverage_new(void);
void coverage_free(struct coverage *coverage);

typedef struct coverage Coverage;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Coverage, coverage_free)

/* The selected lines of the map, with the counts of a solved flow. */
struct coverage *coverage_from_flow(const struct map *map, const struct flow *flow);

/* The same, and sets `paths[N]` to the path that the map's file N has in the result, or NULL. */
struct coverage *coverage_from_flow_naming(const struct map *map, const struct flow *flow,
					   const char **paths);

/* A valid UTF-8 copy that lives as long as the coverage; use it to set `scope`. */
const char *coverage_intern(struct coverage *coverage, const char *string);

/* Adds a note, unless it is there already. The one on `lost` is not among them: see below. */
void coverage_note(struct coverage *coverage, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* All that a report must warn of: the lost events with their number, then the notes. */
GStrv coverage_warnings(const struct coverage *coverage);

/* The index of the first element at or after `line`, in any array of a file but its functions. */
guint coverage_seek(const GArray *array, uint32_t line);

/* These give NULL if there is none. */
struct coverage_file *coverage_file(const struct coverage *coverage, const char *path);
struct coverage_line *coverage_line(const struct coverage_file *file, uint32_t line);
const char *coverage_text(const struct coverage_file *file, uint32_t line);

/*
 * For those who build one: the file of that path, which is added if need be, and moves when another
 * is. Append to its arrays in any order, then coverage_normalise() sorts them and adds up repeats.
 */
struct coverage_file *coverage_add_file(struct coverage *coverage, const char *path);
void coverage_normalise(struct coverage *coverage);

/*
 * Gives files the paths that `renames` maps their present ones to. A file keeps its path where the
 * new one is that of another file.
 */
void coverage_rename_files(struct coverage *coverage, GHashTable *renames);

/* Removes the lines in a range, both ends included, with their branches and conditions. */
void coverage_remove_lines(struct coverage_file *file, uint32_t first_line, uint32_t last_line);
void coverage_remove_branches(struct coverage_file *file, uint32_t first_line, uint32_t last_line);

/* These remove what has no lines left. */
void coverage_remove_empty_functions(struct coverage_file *file);
void coverage_remove_empty_files(struct coverage *coverage);

/* Keeps a set of values, if the line does not have it and has room. */
void coverage_add_sample(struct coverage *coverage, struct coverage_line *line, const char *sample,
			 bool at_return);

/* Counts stop here, where JSON's integers do. */
#define COVERAGE_MAX_COUNT ((uint64_t)INT64_MAX)

static inline uint64_t coverage_count_sum(uint64_t a, uint64_t b)
{
	return a > COVERAGE_MAX_COUNT || b > COVERAGE_MAX_COUNT - a ? COVERAGE_MAX_COUNT : a + b;
}

/* How many are in each state. */
struct totals {
	uint64_t lines[STATES], functions[STATES], branches[STATES];
	uint64_t conditions[STATES]; /* each counts twice: true, and false */
	uint64_t outcomes[STATES];   /* the conditions, or the branches of a file with none */
};

/* Adds what the file has between two lines, both included. */
void totals_add(struct totals *totals, const struct coverage_file *file, uint32_t first_line,
		uint32_t last_line);
struct totals coverage_totals(const struct coverage *coverage);

/* The hit and the missed. */
uint64_t totals_judged(const uint64_t states[STATES]);

/* The hit as a percentage of the hit and the missed, or -1 if there are neither. */
double totals_percent(const uint64_t states[STATES]);

/* Adds `other` to `coverage`, and may rename the files of either to agree. Fails if they hold
 * different builds of one program, or different texts of one file. */
bool coverage_merge(struct coverage *coverage, struct coverage *other, GError **error);

/* Marks the lines that only one of the two ran. Fails as coverage_merge() does. */
bool coverage_diff(struct coverage *coverage, struct coverage *base, const char *base_name,
		   GError **error);
