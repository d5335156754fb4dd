# Scores coverage against gcov on real programs; see docs/truth.md.
.PHONY: truth
truth:
	@mk/prepare 'build guest test' '6.1 newest'
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) tests/truth/run
	@for series in 6.1 newest; do BUILD=$(BUILD) tests/truth/calls $$series 'fs/*.c' 'mm/*.c' net/ipv4/; done

COUNT_EXACTLY := $(BUILD)/tests/truth/count_exactly

unit-tests: $(COUNT_EXACTLY)

$(COUNT_EXACTLY): %: %.o $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

-include $(COUNT_EXACTLY).d
