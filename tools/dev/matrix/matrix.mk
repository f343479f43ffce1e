# Runs the exactness tests and those of the hooks on several PyTorch versions, each in an environment of its own.
MATRIX ?= 2.4 2.8 2.11 newest
MATRIX_TESTS ?= tests/buckets/test_exactness.py tests/buckets/test_observed.py \
	tests/tracer/test_roles.py

.PHONY: matrix
matrix: setup-test
	@$(MAKE_IN_PARALLEL) all
	@VRAMTRACE_BUILD=$(abspath $(BUILD)) tools/dev/matrix/matrix.sh $(VENV) $(BUILD)/matrix \
		"$(MATRIX)" $(MATRIX_TESTS) $(PYTEST_FLAGS)
