PREFIX ?= /usr/local
DIST ?= dist

PROGRAMS := $(BUILD)/vramtrace $(BUILD)/vramtrace-report
TRACER := $(BUILD)/libvramtrace.so
LIBRARIES = $(TRACER) $(SIM_LIBRARIES)

.PHONY: install uninstall wheel

# Man pages and completion are made from the tables by which the commands parse.
SHARE := $(BUILD)/share
MANUALS := $(BUILD)/obj/manuals

$(MANUALS): $(call objects,tools/dev/package/manuals.c $(LAUNCHER_COMMANDS)) $(REPORT_ARCHIVE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REPORT_LIBS) -ldl

all: $(MANUALS).made
$(MANUALS).made: $(MANUALS)
	@rm -rf $(SHARE)
	@mkdir -p $(addprefix $(SHARE)/,man/man1 bash-completion/completions \
		zsh/site-functions fish/vendor_completions.d)
	for page in $$($< pages); do $< man $$page > $(SHARE)/man/man1/$$page.1 || exit; done
	$< zsh > $(SHARE)/zsh/site-functions/_vramtrace
	for name in $(notdir $(PROGRAMS)); do \
		$< bash > $(SHARE)/bash-completion/completions/$$name && \
		$< fish $$name > $(SHARE)/fish/vendor_completions.d/$$name.fish || exit; done
	@touch $@

INSTALL_ROOT = $(DESTDIR)$(PREFIX)
SHARED_FILES = $$(cd $(BUILD) && find share -type f)
REFRESH_LOADER = $(if $(DESTDIR),,@[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" ldconfig)

install: all
	install -D -t "$(INSTALL_ROOT)/bin" $(PROGRAMS)
	install -D -t "$(INSTALL_ROOT)/lib" $(TRACER)
	install -D -t "$(INSTALL_ROOT)/lib/vramtrace" $(SIM_LIBRARIES)
	for file in $(SHARED_FILES); do \
		install -D -m 644 $(BUILD)/$$file "$(INSTALL_ROOT)/$$file" || exit; done
	$(REFRESH_LOADER)
	$(if $(DESTDIR),,@tools/dev/package/check-preload.sh "$(PREFIX)/lib")

uninstall: all
	for file in $(PROGRAMS:$(BUILD)/%=bin/%) lib/$(notdir $(TRACER)) $(SHARED_FILES); do \
		rm -f "$(INSTALL_ROOT)/$$file"; done
	rm -rf "$(INSTALL_ROOT)/lib/vramtrace"
	$(REFRESH_LOADER)

wheel:
	@tools/dev/setup/packages.sh install build
	@tools/dev/setup/venv.sh $(VENV) wheel
	@tools/dev/package/wheel.sh $(BUILD) $(VENV)/bin/python $(DIST)
