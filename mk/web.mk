# The assembler includes these, so the compiler's list of dependencies lacks them.
$(BUILD)/annotate/formats/html.o: $(wildcard annotate/web/*)
