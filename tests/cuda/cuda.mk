PRINT_EVENTS := $(BUILD)/tests/print_events

$(PRINT_EVENTS): $(call objects,tests/cuda/native/print_events.c) $(REPORT_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REPORT_LIBS)

unit-programs: $(PRINT_EVENTS)

# A tracer that native/faults.c can break, for the tests of `make gpu-check`. The linker cannot wrap
# calls under link-time optimisation.
BREAKABLE := $(BUILD)/tests/breakable

.PHONY: breakable-tracer
breakable-tracer:
	@$(MAKE) -s BUILD=$(BREAKABLE) CUDA_INCLUDE=$(CUDA_INCLUDE) PRELOAD_LTO= CFLAGS=-O0 \
		PRELOAD_SOURCES="$(PRELOAD_SOURCES) tests/cuda/native/faults.c" \
		LDFLAGS=-Wl,--wrap=call_real,--wrap=record_cuda_alloc,--wrap=events_alloc,--wrap=census_write,--wrap=events_role \
		$(BREAKABLE)/libvramtrace.so

unit-programs: breakable-tracer
