// build: clang++ -O2 -g | g++ -O2 -g
// Tests that have no code in a copy, since the value is known there.
#include "constants.h"

struct Options {
	int quality, window, mode;
};

volatile int sink;

static inline __attribute__((always_inline)) bool option_set(Options *options, int which, int value)
{
	switch (which) {
	case 1:
		options->quality = value; // @1
		return true; // @1
	case 2:
		options->window = value; // @?0
		return true; // @0
	case 3:
		options->mode = value; // @1
		return true; // @1
	default:
		return false; // @0
	}
}

__attribute__((noinline)) void configure(Options *options, int quality, int mode)
{
	option_set(options, 1, quality);
	option_set(options, 3, mode);
}

template <bool forward> __attribute__((noinline)) int step(int position)
{
	int distance;

	if (forward)
		distance = 1; // @1
	else
		distance = -1; // @0
	return position + distance;
}

__attribute__((noinline)) int leading(const Node *node)
{
	if (node->kind() == 2)
		return sink; // @0
	if (node->kind() == 5 && node->children >= 2)
		return sink + node->children; // @0
	return 7; // @?1
}

// The parameter starts as a constant, and does not stay one.
static inline __attribute__((always_inline)) int settle(int first, int value)
{
	if (value > 100)
		first = 0; // @?0
	if (first)
		sink = value; // @1
	return first;
}

int main(int argc, char **)
{
	static Options options;
	Node node = { static_cast<unsigned char>(argc), argc };

	configure(&options, argc, argc + 1);
	sink = step<true>(argc) + leading(&node) + settle(1, argc);
	return options.window;
}
