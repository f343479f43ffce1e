# Set-up installs what is missing, so these targets build in a second make, which starts after it.
.PHONY: setup-demo setup-test setup-slow setup demo

setup-demo:
	@tools/dev/setup/packages.sh install build demo
	@tools/dev/setup/venv.sh $(VENV) demo

setup-test: setup-demo
	@tools/dev/setup/packages.sh install test
	@tools/dev/setup/venv.sh $(VENV) test
	@tools/dev/setup/nvidia-driver.sh $(VENV)/nvidia-driver

setup-slow: setup-test
	@tools/dev/setup/venv.sh $(VENV) slow

setup: setup-test
	@tools/dev/setup/packages.sh install lint
	@tools/dev/setup/venv.sh $(VENV) lint

demo: setup-demo
	@$(MAKE_IN_PARALLEL) all
	@tools/dev/setup/demo.sh $(BUILD) $(VENV)/bin/python

# Make brings an included file up to date before all else, so a missing package is named before
# any compiler fails on it. The file starts out empty and old, or make would blame its absence.
FOUND := $(BUILD)/obj/found.mk
SETUP_GOALS := setup-demo setup-test setup-slow setup demo test test-slow test-all test-sanitize \
	test-serving \
	wheel matrix gpu-check bucket-table clean format pin
ifneq ($(filter-out $(SETUP_GOALS),$(or $(MAKECMDGOALS),all)),)
$(shell mkdir -p $(dir $(FOUND)) && [ ! -e $(FOUND) ] && touch -t 198001010000 $(FOUND))
include $(FOUND)
endif

$(FOUND): tools/dev/setup/packages.txt
	@CC="$(CC)" CPPFLAGS="$(CPPFLAGS)" LDFLAGS="$(LDFLAGS)" tools/dev/setup/packages.sh check build
	@found=$(or $(CUDA_INCLUDE),$$(VENV=$(VENV) tools/dev/setup/cuda-headers.sh fetch $(BUILD)/cuda)) && \
		echo "CUDA_INCLUDE ?= $$found" > $@

.PHONY: pin
pin: setup setup-slow
	@tools/dev/setup/venv.sh $(VENV) wheel
	tools/dev/setup/pin.sh $(VENV)
