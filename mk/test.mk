# The tests; see docs/testing.md.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
MORE_SERIES ?= 5.10 6.12 rt
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: unit-tests sanitized check test test-kernels demo bench samples
unit-tests: $(UNIT_TESTS)

$(UNIT_TESTS): %: %.o $(UNIT_HELPERS) $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

sanitized:
	$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' all unit-tests

check: all unit-tests
	@BUILD=$(BUILD) tests/run --no-build unit host

samples: all
	TRACEEVENT_PLUGIN_DIR=$(BUILD) trace-cmd report -i samples/map_write.dat >samples/map_write.report.txt
	$(BUILD)/linetrace annotate samples/map_write.dat >samples/map_write.annotate.txt

# These install what the build needs, so they build in a make of their own, afterwards.
test:
	@mk/prepare 'build guest lint test deb' '6.1 newest'
	@BUILD=$(BUILD) MAKEFLAGS= tests/all

test-kernels:
	@mk/prepare 'build guest test deb' '$(MORE_SERIES)'
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) LIMIT=7200 tests/run --no-build --no-skips guest $(MORE_SERIES:%=-s %)

demo:
	@mk/prepare build
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) samples/demo host
	@mk/prepare 'build guest' $(or $(SERIES),6.1)
	@BUILD=$(BUILD) samples/demo guest

bench:
	@mk/prepare 'build guest bench' $(or $(SERIES),6.1)
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) bench/run $(ROWS)

-include $(wildcard $(BUILD)/tests/unit/*.d)
