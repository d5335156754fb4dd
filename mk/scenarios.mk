# Scores `why` on every failure of tests/scenarios/scenarios.tsv, one at a time; see docs/why.md.
.PHONY: scenarios
scenarios:
	@mk/prepare 'build guest test' $(or $(SERIES),6.1)
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) tests/scenarios/score --prepare
	@LIMIT=7200 tests/vm/guest env BUILD=$(BUILD) SERIES=$(or $(SERIES),6.1) LINETRACE_TEST_GUEST=1 \
		LINETRACE_LAB="$$(bash -c '. tests/vm/lab.sh && echo $$LAB')" tests/scenarios/score $(ONLY)
