#include "plugin/handler_chain.h"

#include <glib.h>
#include <string.h>
#include <trace-seq.h>

#include "lib/map/embedded_map.h"

/* Types are 16 bits, so no record can claim to be of this event. */
#define DECOY_ID (1 << 20)

struct relay {
	struct watch *watch;
	struct tep_event *event; /* NULL for an early one */
	tep_event_handler_func handler;
	void *context;
};

struct watch {
	struct tep_handle *tep;
	watch_listener *listener;
	watch_usurper *usurper;
	void *context;
	GPtrArray *relays;
};

static void relay_free(void *data)
{
	struct relay *relay = data;

	if (relay->event) {
		relay->event->handler = relay->handler;
		relay->event->context = relay->context;
	}
	g_free(relay);
}

struct watch *watch_new(struct tep_handle *tep, watch_listener *listener, watch_usurper *usurper,
			void *context)
{
	struct watch *watch = g_new(struct watch, 1);

	*watch = (struct watch){ tep, listener, usurper, context,
				 g_ptr_array_new_with_free_func(relay_free) };
	return watch;
}

void watch_free(struct watch *watch)
{
	g_ptr_array_unref(watch->relays);
	g_free(watch);
}

static struct relay *watch_add_relay(struct watch *watch, struct tep_event *event)
{
	struct relay *relay = g_new(struct relay, 1);

	*relay = (struct relay){ watch, event, event->handler, event->context };
	g_ptr_array_add(watch->relays, relay);
	return relay;
}

static int relay_print(struct trace_seq *out, struct tep_record *record, struct tep_event *event,
		       void *context)
{
	const struct relay *relay = context;
	unsigned int start = out->len;
	int result = 0;

	if (!relay->watch->usurper(relay->watch->context, out, event, record))
		result = relay->handler ? relay->handler(out, record, event, relay->context) : 1;
	trace_seq_terminate(out);
	relay->watch->listener(relay->watch->context, event, record,
			       out->buffer + MIN(start, out->len));
	return result;
}

/*
 * A registration would hide the one that trace-cmd has made, and no call reads one. But an event
 * of that name takes it when it is parsed, so a decoy brings it to light.
 */
void watch_early(struct watch *watch, const char *system, const char *name)
{
	g_autofree char *format = g_strdup_printf(
		"name: %s\nID: %d\nformat:\n"
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
		"\tfield:int decoy;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \"\"\n",
		name, DECOY_ID);
	struct tep_event *decoy = NULL;

	if (tep_parse_format(watch->tep, &decoy, format, strlen(format), system) != 0)
		return;

	struct relay *relay = watch_add_relay(watch, decoy);

	relay->event = NULL;
	/* It must not be found by that name, and the library remembers the last one found. */
	decoy->name[0] = '_';
	tep_register_event_handler(watch->tep, -1, system, name, relay_print, relay);
}

void watch_all(struct watch *watch, tep_event_handler_func ours)
{
	for (int i = 0; i < tep_get_events_count(watch->tep); i++) {
		struct tep_event *event = tep_get_event(watch->tep, i);

		if (event->handler == relay_print)
			continue;

		struct relay *relay = watch_add_relay(watch, event);
		bool is_ours = embedded_map_is_line_event(event);

		event->handler = is_ours ? ours : relay_print;
		event->context = is_ours ? watch->context : relay;
	}
}
