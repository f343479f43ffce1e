# `make lint` checks the whole tree, and `make lint FILES="a.c b.py"` some of it.
# `make format` rewrites the same files in the house style.
FILES ?= $(shell find .ci examples preload report tests tools -type f 2>/dev/null)
LINT_FILES = $(patsubst ./%,%,$(FILES))
LINT_C = $(filter %.c %.h %.cu %.cpp,$(LINT_FILES))
LINT_PYTHON = $(filter %.py,$(LINT_FILES))
LINT_SHELL = $(filter %.sh .ci/run,$(LINT_FILES))
# The programs that end-to-end tests compile for themselves need flags that only those tests know.
LINT_TIDY = $(filter preload/% report/% tools/% tests/unit/%,$(filter %.c,$(LINT_FILES)))
LINT_TYPED = $(filter-out tests/%,$(LINT_PYTHON))

.PHONY: lint lint-format lint-tidy lint-python lint-shell format
lint: lint-format lint-tidy lint-python lint-shell

lint-format:
	$(if $(LINT_C),@clang-format --dry-run -Werror $(LINT_C))

lint-tidy: all
	$(if $(LINT_TIDY),@$(MAKE) -sk $(LINT_TIDY:%.c=$(BUILD)/obj/%.tidy))

lint-python:
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff check -q $(LINT_PYTHON))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff format -q --diff $(LINT_PYTHON))
	$(if $(LINT_TYPED),@$(VENV)/bin/mypy --no-error-summary $(LINT_TYPED))

lint-shell:
	$(if $(LINT_SHELL),@shellcheck -x $(LINT_SHELL))

format:
	$(if $(LINT_C),@clang-format -i $(LINT_C))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff check -q --select I --fix $(LINT_PYTHON))
	$(if $(LINT_PYTHON),@$(VENV)/bin/ruff format -q $(LINT_PYTHON))

# A part adds to TIDY_FLAGS the -D and -I flags without which its sources do not compile.
TIDY_COMPILE = $(PROJECT_CPPFLAGS) $(CPPFLAGS) -std=gnu11 $(TIDY_FLAGS)
$(BUILD)/obj/%.tidy: %.c .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(TIDY_COMPILE) -MM -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(TIDY_COMPILE) -fno-caret-diagnostics
	@touch $@
