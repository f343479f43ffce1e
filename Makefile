# make          builds the tracer, the report, the launcher and the simulated GPU into build/
# make demo     sets up, builds, trains an example and prints its report
# make test     sets up, builds and runs the tests
# make install  installs under PREFIX (and DESTDIR)
#
# docs/architecture.md lists the other targets. Each part of the tree has its rules in a `*.mk` file
# beside it, and adds what it builds to `all`.
BUILD ?= build
VENV ?= .venv
CFLAGS ?= -O2 -g
# CI sets this to -Werror. A newer compiler's new warning should not stop a user's build.
WERROR ?=

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
# tools/dev/setup/setup.mk finds CUDA_INCLUDE, unless it is given.
PROJECT_CPPFLAGS = -D_GNU_SOURCE -DVRAMTRACE_VERSION='"$(VERSION)"' -I. -isystem $(CUDA_INCLUDE)
PROJECT_CFLAGS := -std=gnu11 -Wall -Wextra $(WERROR)

.PHONY: all clean
all:
.DELETE_ON_ERROR:

# $(call objects,SOURCES). A part sets PART_CFLAGS on its own objects.
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(PART_CFLAGS) -MMD -MP
MAKE_IN_PARALLEL = $(MAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

include tools/dev/setup/setup.mk
include $(filter-out tools/dev/setup/%,$(wildcard report/*.mk preload/*.mk tools/*/*.mk) \
	$(wildcard tools/dev/*/*.mk tests/*/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

clean:
	rm -rf $(BUILD)
