# Scores `why` on the failures of tests/scenarios/scenarios.tsv, from recordings; see docs/why.md.
.PHONY: scenarios
scenarios:
	@mk/prepare 'build guest test' $(or $(SERIES),6.1)
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) SERIES=$(or $(SERIES),6.1) tests/scenarios/score $(ONLY)
