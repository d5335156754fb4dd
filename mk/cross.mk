# Other architectures; see docs/architectures.md.
CROSS_KERNELS ?= arm64/6.1 s390x/6.1
CODE_TOOLS := $(patsubst %.c,$(BUILD)/%,$(addprefix tests/cross/,dump_code.c tamper_map.c verify_map.c))

.PHONY: code-tools cross-test decoder-test
code-tools unit-tests: $(CODE_TOOLS)

$(CODE_TOOLS): %: %.o $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

cross-test:
	@mk/prepare 'build fetch guest cross'
	@$(MAKE) -s -j$$(nproc) all code-tools
	@BUILD=$(BUILD) tests/cross/run $(CROSS_KERNELS)

decoder-test: code-tools
	@BUILD=$(BUILD) tests/cross/compare.py

-include $(CODE_TOOLS:=.d)
