/* Ways from one entry of the DWARF to others. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

/* These two give an entry whose `addr` is NULL when there is none. */
static inline Dwarf_Die die_child(Dwarf_Die *parent)
{
	Dwarf_Die child;

	return dwarf_child(parent, &child) == 0 ? child : (Dwarf_Die){ 0 };
}

static inline Dwarf_Die die_next(Dwarf_Die die)
{
	return dwarf_siblingof(&die, &die) == 0 ? die : (Dwarf_Die){ 0 };
}

/* The entry that an attribute refers to, be that the die's own or its origin's. */
static inline bool die_follow(Dwarf_Die *die, unsigned int name, Dwarf_Die *result)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), result);
}

/* The entry that all copies of a function or variable share. */
static inline Dwarf_Die die_origin(Dwarf_Die die)
{
	for (int i = 0; i < 4 && die_follow(&die, DW_AT_abstract_origin, &die); i++)
		;
	return die;
}
