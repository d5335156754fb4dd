"""Generates a program with as many probe sites as are wanted."""

from pathlib import Path

from .commands import run

FUNCTION = """
void step{0}(int number)
{{
	if (number % 3)
		others++;
	else
		thirds++;
}}
"""
MAIN = """
static void *rounds(void *count)
{
	for (long number = 0; number < (long)count; number++)
		for (unsigned int i = 0; i < sizeof(steps) / sizeof(*steps); i += 100)
			steps[i](number);
	return NULL;
}

void step_crash(volatile int *nowhere)
{
	if (*nowhere)
		others--;
	else
		thirds--;
	puts("survived");
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc < 2)
		step_crash(NULL);
	do {
		pthread_create(&thread, NULL, rounds, (void *)atol(argv[1]));
		pthread_join(thread, NULL);
	} while (argc > 2 && puts("") && !fflush(stdout) && getchar() != EOF);
	return 0;
}
"""


def build_large_program(path, functions):
    """
    `PATH N` calls step0, step100... with 0 to N - 1, in a thread, and with a further argument does
    so again for each byte of its input. With no argument it crashes in step_crash.
    """
    source = Path(f"{path}.c")
    source.write_text(
        "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\nint thirds, others;\n"
        + "".join(FUNCTION.format(i) for i in range(functions))
        + "void (*steps[])(int) = {" + ", ".join(f"step{i}" for i in range(functions)) + "};\n" + MAIN)
    run("gcc", "-O0", "-g", "-pthread", "-o", path, source)
