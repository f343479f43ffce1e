# `make fuzz` runs libFuzzer on each reader in turn; `make fuzz-trace` and `make fuzz-pickle` on one.
# Corpora grow in $(BUILD)/fuzz/, and an input that fails is saved there.
FUZZ_SECONDS ?= 1200
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz
# pointer-overflow would stop at NULL + 0, which is how an empty array ends.
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow \
	-fno-sanitize-recover=all
FUZZ_LIMITS := -max_len=65536 -timeout=20 -rss_limit_mb=2048 -malloc_limit_mb=512

.PHONY: fuzz fuzz-trace fuzz-pickle fuzzer
fuzz:
	@$(MAKE) -s fuzz-trace
	@$(MAKE) -s fuzz-pickle

fuzz-trace fuzz-pickle: fuzz-%: fuzzer $(FUZZ)/seeds
	@mkdir -p $(FUZZ)/corpus/$*
	$(FUZZ)/fuzz-reader $(FUZZ_LIMITS) -max_total_time=$(FUZZ_SECONDS) -print_final_stats=1 \
		-artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$* $(FUZZ)/seeds/$*

fuzzer:
	@command -v $(FUZZ_CC) > /dev/null || \
		{ echo "fuzzing needs $(FUZZ_CC): apt install clang libclang-rt-dev"; exit 1; }
	@$(MAKE_IN_PARALLEL) BUILD=$(FUZZ) CUDA_INCLUDE=$(CUDA_INCLUDE) CC=$(FUZZ_CC) WERROR= \
		CFLAGS="$(FUZZ_CFLAGS)" $(FUZZ)/fuzz-reader

$(BUILD)/fuzz-reader: $(call objects,tools/dev/fuzz/target.c) $(REPORT_ARCHIVE)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $^ $(REPORT_LIBS) -o $@

$(FUZZ)/seeds: tools/dev/fuzz/seed.py tools/dev/fuzz/seeds.sh | all setup-test
	tools/dev/fuzz/seeds.sh $(BUILD)/vramtrace $(VENV)/bin/python $@
