# `make bench` runs all the benchmarks, and `make bench BENCH="time report"` some of them.
.PHONY: bench bench-programs
bench: setup-test
	@$(MAKE_IN_PARALLEL) all bench-programs
	@$(VENV)/bin/python -m tools.dev.bench.main --build $(BUILD) $(BENCH)

BENCH_PROGRAMS := $(BUILD)/bench/lengthen $(BUILD)/bench/shapes
bench-programs: $(BENCH_PROGRAMS)

$(BENCH_PROGRAMS): $(BUILD)/bench/%: $(BUILD)/obj/tools/dev/bench/%.o \
		$(call objects,$(WRITER_SOURCES)) $(REPORT_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REPORT_LIBS)
