#include "lib/flow/network.h"

/* Around a loop two bounds can push each other along by 1 for ever, so small gains are rationed. */
#define MAX_SMALL_GAINS 16
/* An arc found idle can open a cycle, which makes new bridges. That seldom goes on for long. */
#define MAX_ROUNDS 4

/* Wide enough for any sum of counts, in which ENDLESS stands for COUNT_UNBOUNDED. */
__extension__ typedef __int128 wide;
#define ENDLESS ((wide)1 << 94)

struct range {
	wide low, high;
};

struct network {
	struct network_arc *arcs;
	uint32_t arc_count, node_count;
	uint32_t *first, *touching; /* node N has arcs touching[first[N]] to before first[N + 1] */
	uint8_t *gains;		    /* of each arc */
	uint32_t *queue, head, waiting;
	bool *queued;
	bool changed, impossible;
};

#define node_each_arc(slot, network, node)                                                  \
	for (uint32_t slot = (network)->first[node]; (slot) < (network)->first[(node) + 1]; \
	     (slot)++)

static uint32_t arc_far_end(const struct network_arc *arc, uint32_t node)
{
	return arc->from == node ? arc->to : arc->from;
}

/* What the arc brings to one of its ends. */
static struct range arc_supply(const struct network_arc *arc, uint32_t node)
{
	wide low = arc->count.low;
	wide high = arc->count.high == COUNT_UNBOUNDED ? ENDLESS : arc->count.high;

	return arc->to == node ? (struct range){ low, high } : (struct range){ -high, -low };
}

static void range_add(struct range *sum, struct range more)
{
	sum->low += more.low;
	sum->high += more.high;
}

static void node_enqueue(struct network *network, uint32_t node)
{
	if (node == NETWORK_OUTSIDE || network->queued[node])
		return;
	network->queued[node] = true;
	network->queue[(network->head + network->waiting++) % network->node_count] = node;
}

static bool gain_is_decisive(struct count old, struct count new)
{
	return count_is_exact(new) || (!old.low && new.low) ||
	       (old.high == COUNT_UNBOUNDED && new.high != COUNT_UNBOUNDED);
}

static void arc_narrow(struct network *network, uint32_t index, struct range range)
{
	struct network_arc *arc = &network->arcs[index];
	struct count count = arc->count;

	if (range.high < count.low || (range.low > count.high && count.high != COUNT_UNBOUNDED)) {
		network->impossible = true;
		return;
	}
	if (range.low > count.low)
		count.low = (uint64_t)MIN(range.low, COUNT_UNBOUNDED - 1);
	if (range.high < count.high)
		count.high = (uint64_t)range.high;
	if (count.low == arc->count.low && count.high == arc->count.high)
		return;
	if (!gain_is_decisive(arc->count, count)) {
		if (network->gains[index] == MAX_SMALL_GAINS)
			return;
		network->gains[index]++;
	}
	arc->count = count;
	network->changed = true;
	node_enqueue(network, arc->from);
	node_enqueue(network, arc->to);
}

/* The arc must make up for `others`, which is all else that `node`, or its side, receives. */
static void arc_balance(struct network *network, uint32_t index, uint32_t node, struct range others)
{
	bool leaves = network->arcs[index].from == node;

	arc_narrow(network, index, leaves ? others : (struct range){ -others.high, -others.low });
}

static void node_balance(struct network *network, uint32_t node)
{
	struct range total = { 0 };

	node_each_arc(slot, network, node)
		range_add(&total, arc_supply(&network->arcs[network->touching[slot]], node));
	node_each_arc(slot, network, node)
	{
		uint32_t index = network->touching[slot];
		struct range own = arc_supply(&network->arcs[index], node);

		arc_balance(network, index, node,
			    (struct range){ total.low - own.low, total.high - own.high });
	}
}

static void network_balance(struct network *network)
{
	while (network->waiting && !network->impossible) {
		uint32_t node = network->queue[network->head];

		network->head = (network->head + 1) % network->node_count;
		network->waiting--;
		network->queued[node] = false;
		node_balance(network, node);
	}
}

/* Sums alone would let an unmeasured loop spin without ever being entered, or left. */
static void network_idle_unreached(struct network *network, bool forwards)
{
	g_autofree bool *reached = g_new0(bool, network->node_count);
	g_autofree uint32_t *stack = g_new(uint32_t, network->node_count);
	uint32_t depth = 0;

	reached[NETWORK_OUTSIDE] = true;
	stack[depth++] = NETWORK_OUTSIDE;
	while (depth) {
		uint32_t node = stack[--depth];

		node_each_arc(slot, network, node)
		{
			const struct network_arc *arc = &network->arcs[network->touching[slot]];
			uint32_t next = forwards ? arc->to : arc->from;

			if (arc->count.high && !reached[next]) {
				reached[next] = true;
				stack[depth++] = next;
			}
		}
	}
	for (uint32_t i = 0; i < network->arc_count; i++)
		if (!reached[network->arcs[i].from] || !reached[network->arcs[i].to])
			arc_narrow(network, i, (struct range){ 0 });
}

/* A node in the depth-first search for bridges. */
struct visit {
	uint32_t order;	     /* from 1; 0 until it is reached */
	uint32_t earliest;   /* the lowest order that its subtree has an open arc to */
	uint32_t arc;	     /* that it was reached by */
	uint32_t slot;	     /* the next of its arcs to look at */
	struct range supply; /* to its subtree, by arcs that are not open */
};

struct search {
	struct network *network;
	struct visit *visits;
	bool *open;
	uint32_t reached;
};

static void search_reach(struct search *search, uint32_t node, uint32_t arc)
{
	search->reached++;
	search->visits[node] = (struct visit){ .order = search->reached,
					       .earliest = search->reached,
					       .arc = arc,
					       .slot = search->network->first[node] };
}

/* Looks at the node's next arc, and gives the node to go on from. */
static uint32_t search_advance(struct search *search, uint32_t node)
{
	struct visit *visit = &search->visits[node];
	uint32_t index = search->network->touching[visit->slot++];
	const struct network_arc *arc = &search->network->arcs[index];
	uint32_t next = arc_far_end(arc, node);

	if (!search->open[index]) {
		range_add(&visit->supply, arc_supply(arc, node));
	} else if (!search->visits[next].order) {
		search_reach(search, next, index);
		return next;
	} else if (index != visit->arc) {
		visit->earliest = MIN(visit->earliest, search->visits[next].order);
	}
	return node;
}

static uint32_t search_retreat(struct search *search, uint32_t node)
{
	const struct visit *visit = &search->visits[node];
	uint32_t above = arc_far_end(&search->network->arcs[visit->arc], node);
	struct visit *parent = &search->visits[above];

	if (visit->earliest == visit->order)
		arc_balance(search->network, visit->arc, node, visit->supply);
	parent->earliest = MIN(parent->earliest, visit->earliest);
	range_add(&parent->supply, visit->supply);
	return above;
}

static void search_from(struct search *search, uint32_t root)
{
	uint32_t node = root;

	search_reach(search, root, MAP_NONE);
	for (;;) {
		if (search->visits[node].slot < search->network->first[node + 1])
			node = search_advance(search, node);
		else if (node != root)
			node = search_retreat(search, node);
		else
			break;
	}

	struct range supply = search->visits[root].supply;

	if (supply.low > 0 || supply.high < 0)
		search->network->impossible = true;
}

/*
 * An open arc that is the only one between two parts carries whatever one part has to spare, even
 * where each part holds a cycle of open arcs that no single node can resolve.
 */
static void network_cross_bridges(struct network *network, bool bounded_is_open)
{
	g_autofree struct visit *visits = g_new0(struct visit, network->node_count);
	g_autofree bool *open = g_new(bool, network->arc_count);
	struct search search = { .network = network, .visits = visits, .open = open };

	for (uint32_t i = 0; i < network->arc_count; i++)
		open[i] = bounded_is_open ? !count_is_exact(network->arcs[i].count)
					  : network->arcs[i].count.high == COUNT_UNBOUNDED;
	for (uint32_t node = 0; node < network->node_count; node++)
		if (!visits[node].order)
			search_from(&search, node);
}

static void network_index(struct network *network)
{
	for (uint32_t i = 0; i < network->arc_count; i++) {
		network->first[network->arcs[i].from]++;
		network->first[network->arcs[i].to]++;
	}
	for (uint32_t node = 1; node <= network->node_count; node++)
		network->first[node] += network->first[node - 1];
	for (uint32_t i = 0; i < network->arc_count; i++) {
		network->touching[--network->first[network->arcs[i].from]] = i;
		network->touching[--network->first[network->arcs[i].to]] = i;
	}
}

bool network_narrow(struct network_arc *arcs, uint32_t arc_count, uint32_t node_count)
{
	g_autofree uint32_t *first = g_new0(uint32_t, (size_t)node_count + 1);
	g_autofree uint32_t *touching = g_new(uint32_t, 2 * (size_t)arc_count);
	g_autofree uint8_t *gains = g_new0(uint8_t, arc_count);
	g_autofree uint32_t *queue = g_new(uint32_t, node_count);
	g_autofree bool *queued = g_new0(bool, node_count);
	struct network network = { .arcs = arcs,
				   .arc_count = arc_count,
				   .node_count = node_count,
				   .first = first,
				   .touching = touching,
				   .gains = gains,
				   .queue = queue,
				   .queued = queued };

	network_index(&network);
	for (uint32_t node = 0; node < node_count; node++)
		node_enqueue(&network, node);
	for (int round = 0; round < MAX_ROUNDS && !network.impossible; round++) {
		network.changed = false;
		network_cross_bridges(&network, round > 0);
		network_balance(&network);
		network_idle_unreached(&network, true);
		network_idle_unreached(&network, false);
		network_balance(&network);
		if (round > 0 && !network.changed)
			break;
	}
	return !network.impossible;
}
