"""Generates C programs whose macros and calls hide exits, each with a twin that counts what runs.

The twin takes the same ways, and prints how often each statement ran and each condition held. It
is compiled apart, so the counting does not change how the program itself is optimised.
"""

import random
import re
import string
from collections import Counter
from dataclasses import dataclass, replace

PRELUDE = """\
#include <setjmp.h>
volatile unsigned sink, zero;
static jmp_buf restart;
__attribute__((noinline)) void note(unsigned n) { sink += n; }
__attribute__((noinline)) unsigned ask(unsigned n) { return n * 2654435761u >> (28 + zero); }
__attribute__((noinline, noreturn)) void die(void) { longjmp(restart, 1); }
__attribute__((noinline)) void insist(unsigned holds) { if (!holds) die(); }"""

TWIN_PRELUDE = """\
#include <stdio.h>
#define RAN printf("%d\\n", __LINE__)
#define TESTED(line, column, value) tested(line, column, !!(value))
static int tested(int line, int column, int holds) { printf("%d %d %d\\n", line, column, holds); return holds; }
#line 1"""

# The bodies of macros of one parameter, by where they can be used.
PLAIN_MACROS = ("do { if (!(c)) return 7; } while (0)", "do { if (c) { note(90); return 0; } } while (0)",
                "do { if (c) goto out; } while (0)", "({ if (c) { x = 5; goto out; } 0; })",
                "do { if (c) die(); } while (0)", "do { if (c) note(91); } while (0)",
                "do { if (c) break; sink++; } while (0)", "note(c)")
LOOP_MACROS = ("if (c) break; else (void)0", "({ if (c) continue; 0; })")
HEADING_MACROS = ("for (unsigned k = (c) * 2; @k; k--)",)

# In the text of a line, <<a condition>>; and @ where the twin notes that the line runs.
CONDITION = re.compile(r"<<(.*?)>>")


@dataclass(frozen=True)
class Place:
    """Where in a function a statement is being generated."""
    depth: int = 1
    in_loop: bool = False
    callees: tuple = ()

    def inside(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)


class Generator:
    MAX_DEPTH = 4

    def __init__(self, seed, functions):
        self.random = random.Random(seed)
        self.lines = PRELUDE.split("\n")
        self.macros = {bodies: [self.macro(body) for body in bodies]
                       for bodies in (PLAIN_MACROS, LOOP_MACROS, HEADING_MACROS)}
        names = [f"f{number}" for number in range(functions)]
        for number, name in enumerate(names):
            self.function(name, tuple(names[max(number - 3, 0):number]))
        self.main(names)

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self, limit):
        return self.random.randrange(1, limit)

    def macro(self, body):
        """Its name gives no hint of what it does."""
        name = "".join(self.random.choices(self.pick(string.ascii_lowercase, string.ascii_uppercase), k=8))
        self.lines.append(f"#define {name}(c) {body}")
        return name

    def emit(self, place, text):
        self.lines.append("\t" * place.depth + text)

    def comparison(self):
        operand = self.pick("a", "b", "x", "ask(a + y)", f"ask(b + {self.number(99)})")
        return self.pick(f"{operand} == {self.number(8)}", f"{operand} > {self.number(14)}",
                         f"{operand} & {1 << self.number(4)}", f"{operand} % {self.number(5) + 1} == 1")

    def test(self):
        operators = self.pick("", "", "", "&", "|", "&|")
        return f"<<{self.comparison()}>>" + "".join(f" {o}{o} <<{self.comparison()}>>" for o in operators)

    def action(self, place):
        call = f"{self.pick(*place.callees, 'ask')}(x, b + {self.number(4)})".replace("ask(x,", "ask(x +")
        return self.pick(f"note({self.number(4)});", f"note(x + {self.number(50)});", f"sink = {self.number(50)};",
                         f"x += b + {self.number(9)};", f"y = {self.number(9)};", f"x = {call};", f"y ^= {call};")

    def hidden_exit(self, place):
        names = self.macros[PLAIN_MACROS] + self.macros[LOOP_MACROS] * 2 * place.in_loop
        if self.number(12) == 1:
            return f"insist(!({self.comparison()}));"
        return f"{self.pick(*names)}({self.comparison()});"

    def jump(self, place):
        return self.pick(f"return -{self.number(4)};", "return x;", "goto out;", "goto out;", "return ask(y);",
                         *["break;", "continue;"] * 2 * place.in_loop, *["die();"] * (self.number(4) == 1))

    def simple(self, place, text):
        self.emit(place, f"@{text}")

    def block(self, place, may_jump=True):
        for _ in range(self.number(4)):
            self.statement(place)
        if may_jump and self.number(4) == 1:
            self.simple(place, self.jump(place))

    def early_exit(self, place):
        self.emit(place, f"if (@{self.test()})")
        self.simple(place.inside(), self.pick(self.jump(place), self.jump(place), self.action(place)))

    def choice(self, place):
        self.emit(place, f"if (@{self.test()}) {{")
        self.block(place.inside())
        for heading in self.pick([], [], ["else"], [f"else if (@{self.test()})", "else"]):
            self.emit(place, f"}} {heading} {{")
            self.block(place.inside(), may_jump=heading != "else")
        self.emit(place, "}")

    def loop(self, place):
        index, limit = f"i{place.depth}", self.pick("3", "(a & 3)", "b % 3")
        self.emit(place, self.pick(f"for (unsigned {index} = 0; @<<{index} < {limit} >>; {index}++) {{",
                                   f"{self.pick(*self.macros[HEADING_MACROS])}({self.comparison()}) {{"))
        self.block(place.inside(in_loop=True), may_jump=False)
        self.emit(place, "}")

    def switch(self, place):
        self.emit(place, f"switch (@{self.pick('a', 'b', 'ask(x)')} % 7) {{")
        for value in sorted(self.random.sample(range(7), self.number(6) + 1)):
            self.emit(place, f"case {value}:")
            self.simple(place.inside(), self.action(place))
            if self.number(5) > 1:
                self.simple(place.inside(), self.pick("break;", "break;", self.jump(place)))
        self.emit(place, "}")

    def statement(self, place):
        compound = (self.early_exit, self.early_exit, self.choice, self.choice, self.loop, self.switch)
        kind = self.pick(*[self.action] * 4, *[self.hidden_exit] * 2, *compound * (place.depth < self.MAX_DEPTH - 1),
                         *compound[:1] * (place.depth < self.MAX_DEPTH))
        if text := kind(place):
            self.simple(place, text)

    def function(self, name, callees):
        place = Place(callees=callees)
        storage = self.pick("static", "static inline", "static __attribute__((noinline))", "__attribute__((noinline))")
        self.lines += [f"{storage} unsigned {name}(unsigned a, unsigned b)", "{", "\tunsigned x = a + zero, y = b;"]
        for _ in range(2 + self.number(5)):
            self.statement(place)
        self.lines.append("out:")
        self.simple(place, "sink = y;")
        self.simple(place, "return x;")
        self.lines.append("}")

    def main(self, names):
        """Few calls, so that many lines do not run."""
        self.lines += ["int main(void)", "{"]
        for name in names:
            for _ in range(self.number(3)):
                self.lines.append(f"\tif (!setjmp(restart)) sink = {name}(zero + {self.number(16)}, zero + {self.number(16)});")
        self.lines += ["\treturn 0;", "}"]


class RandomProgram:
    def __init__(self, seed, functions=8):
        lines = Generator(seed, functions).lines
        self.text = "".join(CONDITION.sub(r"\1", line.replace("@", "")) + "\n" for line in lines)
        self.statements = {number for number, line in enumerate(lines, 1) if "@" in line and line[0] != "#"}
        self.conditions = set()  # of (line, column)
        self.twin_text = "\n".join([TWIN_PRELUDE, *(self.twin_line(*row) for row in enumerate(lines, 1))])

    def twin_line(self, number, line):
        def tested(match):
            column = len(CONDITION.sub(r"\1", line[:match.start()].replace("@", ""))) + 1
            self.conditions.add((number, column))
            return f"TESTED({number}, {column}, {match[1]})"

        if line.lstrip().startswith("@"):
            return f"{{ {line.replace('@', 'RAN; ')} }}"
        return CONDITION.sub(tested, line).replace("@", "RAN, ")

    @staticmethod
    def counts(twin_output):
        """How often each (line,) ran, and each (line, column, outcome) came about."""
        return Counter(tuple(map(int, row.split())) for row in twin_output.splitlines())
