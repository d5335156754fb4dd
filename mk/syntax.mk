# Parses real code with the statement-graph parser; see docs/testing.md.
SURVEY := $(BUILD)/tests/syntax/survey_statements

unit-tests: $(SURVEY)

$(SURVEY): %: %.o $(BUILD)/tests/unit/statement_graphs.o $(BUILD)/core.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

-include $(SURVEY).d
