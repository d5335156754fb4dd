# `make` builds into $(BUILD) and installs nothing. The other targets are in mk/.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

PACKAGES := $(shell awk '/^[a-z]/ { print $$1 }' mk/libraries.txt)
PLUGIN_PACKAGES := glib-2.0 zlib libtraceevent

# The compiler warns of anything that GLib gained after the version in mk/libraries.txt.
OLDEST_GLIB := -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68

# Other projects' headers are system headers, so that the warnings are about our code.
package_flags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
OUR_CPPFLAGS := -I. -D_GNU_SOURCE -DLINETRACE_VERSION='"$(VERSION)"' \
	-DG_LOG_DOMAIN='"linetrace"' $(OLDEST_GLIB) -include lib/util/prefix.h $(package_flags)
OUR_CFLAGS := -std=gnu11 -Wall -Wextra $(WERROR) -fPIC -fvisibility=hidden
LIBS = $(shell pkg-config --libs $(PACKAGES)) -liberty -lm

objects_of = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(addsuffix /*.c,$(1))))
LIB_OBJECTS := $(call objects_of,lib/*)
CORE_OBJECTS := $(call objects_of,arch debuginfo source source/* preprocess preprocess/* \
	record record/* record/count/* annotate/* why why/*)
CLI_OBJECTS := $(call objects_of,cli)
PLUGIN_OBJECTS := $(call objects_of,plugin)

.PHONY: all clean
all: $(BUILD)/linetrace $(BUILD)/linetrace-cmd-record $(BUILD)/plugin_linetrace.so

$(BUILD)/libraries-found: mk/libraries.txt
	@mk/check-libraries $(CC) $(CPPFLAGS) $(LDFLAGS)
	@mkdir -p $(@D) && touch $@

$(BUILD)/%.o: %.c | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(CC) $(OUR_CPPFLAGS) $(CPPFLAGS) $(OUR_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/lib.a: $(LIB_OBJECTS)
$(BUILD)/core.a: $(CORE_OBJECTS)
$(BUILD)/lib.a $(BUILD)/core.a:
	$(RM) $@
	$(AR) qcs $@ $^

# From the objects and not the archives, where a symbol that is defined twice would go unnoticed.
$(BUILD)/linetrace: $(CLI_OBJECTS) $(CORE_OBJECTS) $(LIB_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS)

$(BUILD)/linetrace-cmd-record: | $(BUILD)/linetrace
	ln -sf linetrace $@

$(BUILD)/plugin_linetrace.so: $(PLUGIN_OBJECTS) $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(shell pkg-config --libs $(PLUGIN_PACKAGES))

clean:
	$(RM) -r $(BUILD)

include $(wildcard mk/*.mk)
-include $(wildcard $(patsubst %.o,%.d,$(LIB_OBJECTS) $(CORE_OBJECTS) $(CLI_OBJECTS) $(PLUGIN_OBJECTS)))
