# Arms probes all over both kernels and libc, to show that they do no harm; see docs/safety.md.
.PHONY: sweep
sweep:
	@mk/prepare 'build guest test' '6.1 newest'
	@$(MAKE) -s -j$$(nproc) all
	@BUILD=$(BUILD) tests/sweep/run $(SWEEPS)
