#include "preprocess/speculation.h"

void speculation_attribute(struct trail *trail)
{
	array_each (struct clue, clue, trail->clues)
		trail_mark(trail, clue, MAP_NONE, 0);
}
