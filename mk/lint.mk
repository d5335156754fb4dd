# `make lint` checks everything; `make lint/FILE.c` checks one C file.
our_files = $(patsubst ./%,%,$(shell find . \( -name .git -o -name build -o -path ./$(BUILD) \) -prune \
	-o -type f \( $(1) \) -print))
SHELL_SCRIPTS = $(shell grep -lE '^(#!/bin/(ba|busybox )?sh|# shellcheck shell=)' \
	$(call our_files,! -name '*.*' -o -name '*.sh' -o -name '*.bash'))
# The programs that tests trace are odd on purpose, and have their own compilers and flags.
LINTED_C := $(filter-out $(BUILD)/% tests/programs/% tests/truth/marked/%,$(wildcard */*.c */*/*.c */*/*/*.c))

.PHONY: lint lint-format lint-layers lint-shell lint-python $(LINTED_C:%=lint/%)
lint: lint-format lint-layers lint-shell lint-python $(LINTED_C:%=lint/%)

lint-format:
	@clang-format --dry-run --Werror $(call our_files,-name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')

lint-layers:
	@tests/lint_layers

lint-shell:
	@shellcheck -x $(SHELL_SCRIPTS)

lint-python:
	@MYPYPATH=tests mypy --strict --allow-untyped-calls --follow-imports=silent \
		--scripts-are-modules --no-error-summary --cache-dir $(BUILD)/mypy bench/run bench/*.py tests/lint_layers

$(LINTED_C:%=lint/%): lint/%: %
	@gcc $(OUR_CPPFLAGS) $(OUR_CFLAGS) -Werror -fsyntax-only $<
	@clang $(OUR_CPPFLAGS) $(OUR_CFLAGS) -Werror -fsyntax-only $<
	@clang-tidy --quiet $< -- $(OUR_CPPFLAGS) $(OUR_CFLAGS) -fno-caret-diagnostics
