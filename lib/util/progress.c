#include "lib/util/progress.h"

#include <stdio.h>
#include <unistd.h>

#define QUIET_START (1 * G_TIME_SPAN_SECOND)
#define TERMINAL_PERIOD (200 * G_TIME_SPAN_MILLISECOND)
#define LOG_PERIOD (10 * G_TIME_SPAN_SECOND)
#define ERASE_LINE "\r\033[K"

struct progress progress_begin(const char *doing, uint64_t total)
{
	gint64 now = g_get_monotonic_time();

	return (struct progress){
		.doing = doing, .total = total, .began = now, .next_report = now + QUIET_START
	};
}

void progress_update(struct progress *progress, uint64_t done)
{
	gint64 now = g_get_monotonic_time();

	if (now < progress->next_report || done == 0 || done >= progress->total)
		return;

	double share = (double)done / (double)progress->total;
	double spent = (double)(now - progress->began) / G_TIME_SPAN_SECOND;

	progress->on_screen = isatty(STDERR_FILENO);
	progress->next_report = now + (progress->on_screen ? TERMINAL_PERIOD : LOG_PERIOD);
	fprintf(stderr, "%slinetrace: %s: %d%%, about %.0f s left%s",
		progress->on_screen ? ERASE_LINE : "", progress->doing, (int)(share * 100),
		spent / share - spent + 0.5, progress->on_screen ? "" : "\n");
}

void progress_end(struct progress *progress)
{
	if (progress->on_screen)
		fputs(ERASE_LINE, stderr);
	progress->on_screen = false;
}
