LAUNCHER_SOURCES := $(wildcard tools/launcher/*.c tools/launcher/*/*.c)
LAUNCHER_COMMANDS := $(filter-out %/main.c,$(LAUNCHER_SOURCES))

$(BUILD)/vramtrace: $(call objects,$(LAUNCHER_SOURCES)) $(REPORT_ARCHIVE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REPORT_LIBS) -ldl

$(call objects,tools/launcher/doctor/checkup.c): tools/launcher/doctor/sample.py
$(call objects,tools/launcher/transformers/scripts.c): $(wildcard tools/launcher/transformers/*.py)

$(BUILD)/tests/test_fit_search: $(call objects,tools/launcher/fit/search.c)

all: $(BUILD)/vramtrace
