# The tests; see docs/testing.md.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

.PHONY: unit-tests check
unit-tests: $(UNIT_TESTS)

$(UNIT_TESTS): %: %.o $(UNIT_HELPERS) $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

check: all unit-tests
	@BUILD=$(BUILD) tests/run --no-build unit host

-include $(wildcard $(BUILD)/tests/unit/*.d)
