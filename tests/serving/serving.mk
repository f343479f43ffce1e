# Real vLLM and TRL, in an environment of 9 GiB. CI runs the rest of this folder.
.PHONY: test-serving
test-serving: setup-test
	@$(VENV)/bin/uv venv --quiet --allow-existing --python $(VENV)/bin/python $(VENV)/serving
	@$(VENV)/bin/uv pip install --quiet --compile-bytecode --python $(VENV)/serving/bin/python \
		-r tools/dev/setup/requirements-serving.txt
	@$(MAKE_IN_PARALLEL) all
	VRAMTRACE_BUILD=$(abspath $(BUILD)) $(VENV)/bin/pytest tests/serving/test_vllm.py $(PYTEST_FLAGS)
