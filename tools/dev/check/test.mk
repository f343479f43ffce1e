# PYTEST_FLAGS narrows a run: `make test PYTEST_FLAGS="tests/ship -k fit"`.
.PHONY: test test-slow test-all test-sanitize sanitize

# Each worker holds a PyTorch of its own, so more than a few gain little and cost much memory.
TEST_WORKERS ?= $(shell n=$$(nproc); echo $$((n < 4 ? n : 4)))

# $(call pytest,MARKERS) and $(call suite,BUILD,MARKERS)
pytest = -- -q -n $(TEST_WORKERS) --dist loadfile -m "$(1)" $(PYTEST_FLAGS)
suite = VRAMTRACE_BUILD=$(abspath $(1)) $(VENV)/bin/python tools/dev/check/suite.py \
	$(UNIT_TESTS:$(BUILD)/%=$(1)/%) $(call pytest,$(2))

test: setup-test
	@$(MAKE_IN_PARALLEL) all unit-programs
	@$(call suite,$(BUILD),not slow)

test-slow: setup-slow
	@$(MAKE_IN_PARALLEL) all unit-programs
	@VRAMTRACE_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python tools/dev/check/suite.py \
		$(call pytest,slow and not exhaustive)

test-all: setup-slow
	@$(MAKE_IN_PARALLEL) all unit-programs
	@$(call suite,$(BUILD),)

# A sanitizer's exit status must differ from those that tests expect of the programs.
test-sanitize: export ASAN_OPTIONS = exitcode=99
test-sanitize: export UBSAN_OPTIONS = exitcode=99:print_stacktrace=1
test-sanitize: setup-test
	@$(MAKE_IN_PARALLEL) sanitize
	@$(call suite,$(BUILD)/sanitize,not slow and not unsanitized)

# The programs get ASan and UBSan, linked statically so that they also start under LD_PRELOAD.
# The libraries live in Python, which has no sanitizer's runtime: they trap on undefined behaviour.
# Link-time optimisation of all those traps would take minutes.
SANITIZE_PROGRAMS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZE_LIBRARIES := -fsanitize=undefined -fsanitize-undefined-trap-on-error

sanitize:
	@$(MAKE) -s BUILD=$(BUILD)/sanitize CUDA_INCLUDE=$(CUDA_INCLUDE) \
		CFLAGS="-O1 -g $(SANITIZE_PROGRAMS)" LDFLAGS="-static-libasan -static-libubsan" \
		$(PROGRAMS:$(BUILD)/%=$(BUILD)/sanitize/%) unit-programs
	@$(MAKE) -s BUILD=$(BUILD)/trap CUDA_INCLUDE=$(CUDA_INCLUDE) PRELOAD_LTO= \
		CFLAGS="-O1 -g $(SANITIZE_LIBRARIES)" $(LIBRARIES:$(BUILD)/%=$(BUILD)/trap/%)
	@cd $(BUILD)/trap && cp -uf --parents $(LIBRARIES:$(BUILD)/%=%) ../sanitize
