# Scores coverage against gcov on real programs; see docs/truth.md.
.PHONY: truth
truth:
	@mk/prepare 'build guest test' 6.1
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) tests/truth/run
