# Scores coverage against gcov on real programs; see docs/truth.md.
.PHONY: truth
truth:
	@mk/prepare 'build guest test' '6.1 newest'
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) tests/truth/run
	@for series in 6.1 newest; do BUILD=$(BUILD) tests/truth/calls $$series 'fs/*.c' 'mm/*.c' net/ipv4/; done
