# Everything but main() goes into an archive, which the launcher and the unit tests link too.
REPORT_MAIN := $(wildcard report/cli/main.c)
REPORT_SOURCES := $(filter-out $(REPORT_MAIN),$(wildcard report/*/*.c report/*/*/*.c))
# The tracer's code that the report shares, compiled here without a library's flags.
REPORT_SHARED := $(patsubst %,$(BUILD)/obj/report/shared/%.o,secret_names secrets shell size)
REPORT_ARCHIVE := $(BUILD)/obj/libreport.a
REPORT_LIBS := -l:libjansson.a -l:libiberty.a -lm -pthread

$(REPORT_SHARED): $(BUILD)/obj/report/shared/%.o: preload/base/%.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(REPORT_ARCHIVE): $(call objects,$(REPORT_SOURCES)) $(REPORT_SHARED)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/vramtrace-report: $(call objects,$(REPORT_MAIN)) $(REPORT_ARCHIVE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(REPORT_LIBS) -o $@

all: $(BUILD)/vramtrace-report
