PRELOAD_LIBRARY := $(BUILD)/libvramtrace.so
PRELOAD_SOURCES := $(wildcard preload/*.c preload/*/*.c preload/*/*/*.c preload/*/*.S)
PRELOAD_EXPORTS := $(wildcard preload/*/*.exports)
PRELOAD_VERSION_SCRIPT := $(BUILD)/obj/preload/exports.map
PRELOAD_OBJECTS := $(call objects,$(PRELOAD_SOURCES))
PRELOAD_CFLAGS := -fPIC -fvisibility=hidden -fexceptions -fno-plt -ffunction-sections -fdata-sections
# The program evicts the tracer's code from the processor's cache between allocations, so the cost is
# in the count of lines fetched. Inlining across files makes the common path one straight run.
LTO_FLAGS := -flto -flto-partition=one
PRELOAD_LTO ?= $(shell $(CC) -Werror $(LTO_FLAGS) -shared -x c /dev/null -o /dev/null 2>/dev/null \
	&& echo $(LTO_FLAGS))

$(PRELOAD_OBJECTS): PART_CFLAGS := $(PRELOAD_CFLAGS) $(PRELOAD_LTO)

# Without a version's name: an export that has one is skipped by callers that want another.
$(PRELOAD_VERSION_SCRIPT): $(PRELOAD_EXPORTS)
	@mkdir -p $(@D)
	{ echo '{ global:'; sed -e 's/#.*//' -e '/^ *$$/d' -e 's/$$/;/' $^; echo 'local: *; };'; } > $@

# -static-libgcc would abort when an exception passes through a hook. Binding at load keeps the
# loader out of hooks and signal handlers.
$(PRELOAD_LIBRARY): $(PRELOAD_OBJECTS) $(PRELOAD_VERSION_SCRIPT)
	$(CC) $(CFLAGS) $(LDFLAGS) $(PRELOAD_CFLAGS) $(PRELOAD_LTO) -shared -shared-libgcc -o $@ $(PRELOAD_OBJECTS) \
		-Wl,--version-script=$(PRELOAD_VERSION_SCRIPT),-soname,$(@F),--gc-sections,--as-needed \
		-Wl,-z,defs,-z,now,-z,nodelete,-z,noexecstack -ldl -pthread

all: $(PRELOAD_LIBRARY)

# The writer alone, for programs that make traces without a GPU.
WRITER_SOURCES := $(wildcard preload/base/*.c preload/output/*.c)
