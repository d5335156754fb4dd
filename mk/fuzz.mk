# `make fuzz` is short and repeatable. For a long run: make fuzz FUZZ_OPTIONS=-max_total_time=600
FUZZ_OPTIONS ?= -seed=1 -runs=5000
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SOURCES := tests/fuzz/fuzz.c tests/fuzz/records.c $(wildcard arch/*.c debuginfo/*.c) \
	source/patch.c source/patch_parse.c source/source_text.c preprocess/values/expression.c \
	$(filter-out %/html.c %/filter.c,$(wildcard annotate/coverage/*.c annotate/formats/*.c))

.PHONY: fuzz fuzz-targets
fuzz:
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzz-targets
	@G_SLICE=always-malloc tests/fuzz/run $(BUILD)/fuzz $(FUZZ_OPTIONS)

fuzz-targets: $(FUZZ_TARGETS)

$(FUZZ_TARGETS): $(BUILD)/%: $(BUILD)/tests/fuzz/%.o $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/lib.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

$(BUILD)/fuzz_statements: $(call objects_of,source/syntax) $(BUILD)/source/source_text.o \
	$(BUILD)/tests/unit/statement_graphs.o

-include $(wildcard $(BUILD)/tests/fuzz/*.d)
