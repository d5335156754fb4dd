# Installing and packaging; see docs/installing.md.
prefix ?= /usr/local
bindir ?= $(prefix)/bin
datadir ?= $(prefix)/share
mandir ?= $(datadir)/man
completiondir ?= $(datadir)/bash-completion/completions

# libtraceevent looks only in its own libdir and in ~/.local/lib, never in /usr/local.
system_plugindir = $(shell pkg-config --variable=libdir libtraceevent)/traceevent/plugins
plugindir ?= $(if $(filter /usr /usr/local,$(prefix:%/=%)),$(system_plugindir),$(prefix)/lib/traceevent/plugins)

.PHONY: install uninstall deb
install: all
	install -D "$(BUILD)/linetrace" "$(DESTDIR)$(bindir)/linetrace"
	ln -sf linetrace "$(DESTDIR)$(bindir)/linetrace-cmd-record"
	install -D -m 644 -t "$(DESTDIR)$(plugindir)" "$(BUILD)/plugin_linetrace.so"
	install -D -m 644 -t "$(DESTDIR)$(mandir)/man1" docs/man/linetrace.1 docs/man/linetrace-cmd-record.1
	install -D -m 644 packaging/completion.bash "$(DESTDIR)$(completiondir)/linetrace"
	ln -sf linetrace "$(DESTDIR)$(completiondir)/linetrace-cmd-record"
	@case "$(plugindir)" in "$(system_plugindir)" | "$$HOME"/.local/lib/traceevent/plugins) ;; \
	*) echo "For trace-cmd to find the plugin, set TRACEEVENT_PLUGIN_DIR=$(plugindir)" ;; esac

uninstall:
	$(RM) "$(DESTDIR)$(plugindir)/plugin_linetrace.so"
	for name in linetrace linetrace-cmd-record; do \
		$(RM) "$(DESTDIR)$(bindir)/$$name" "$(DESTDIR)$(mandir)/man1/$$name.1" \
			"$(DESTDIR)$(completiondir)/$$name"; \
	done

debdir ?= $(BUILD)
deb: all
	+packaging/make-deb $(VERSION) "$(BUILD)" "$(debdir)"
