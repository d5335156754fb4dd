# Other architectures; see docs/architectures.md.
CROSS_ARCHES ?= arm64 s390x
DUMP_CODE := $(BUILD)/tests/cross/dump_code

unit-tests: $(DUMP_CODE)
$(DUMP_CODE): %: %.o $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

-include $(DUMP_CODE).d
