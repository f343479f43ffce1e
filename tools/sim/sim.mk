# The simulated GPU: stand-ins for NVIDIA's driver, runtime and libraries.
SIM := $(BUILD)/sim
SIM_GENERATED := $(BUILD)/obj/tools/sim/generated
SIM_DRIVER := $(SIM)/libcuda.so.1
SIM_LIBRARIES := $(SIM_DRIVER) $(addprefix $(SIM)/,libnvidia-ml.so.1 libcudart-sim.so \
	libcublas-sim.so libcudnn-sim.so libnccl-sim.so libvramtrace-sim.so libxla-sim.so)

# They are preloaded into programs that have no sanitizer's runtime.
sim_objects = $(patsubst %.c,$(BUILD)/obj/sim/%.o,$(wildcard $(1)))
$(BUILD)/obj/sim/%.o: PART_CFLAGS := -fPIC -fexceptions -fno-sanitize=all -I$(SIM_GENERATED)
# It relies on a tail call.
$(BUILD)/obj/sim/tools/sim/process/dlopen.o: PART_CFLAGS += -O2 -fno-stack-protector
$(BUILD)/obj/sim/%.o: %.c | $(SIM_GENERATED)/driver.inc $(SIM_GENERATED)/runtime.inc
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# Every function that NVIDIA's headers name. One that we don't define says so when it is called.
$(SIM_GENERATED)/driver.inc: tools/sim/sim.mk
	@mkdir -p $(@D)
	for flag in __CUDA_API_VERSION_INTERNAL CUDA_API_PER_THREAD_DEFAULT_STREAM; do \
		echo '#include <cuda.h>' | $(CC) $(PROJECT_CPPFLAGS) -D$$flag -E -P -; done \
		| sed -nE 's/.*CUresult +(cu[A-Z][A-Za-z0-9_]*) *\(.*/\1/p' \
		| sed -E 'p; s/_pt(sz|ds)$$//' | LC_ALL=C sort -u | sed 's/.*/FUNCTION(&)/' > $@

$(SIM_GENERATED)/runtime.inc: tools/sim/sim.mk
	@mkdir -p $(@D)
	sed -nE 's/.*cudaError_t +CUDARTAPI +(cuda[A-Za-z0-9_]*) *\(.*/\1/p' \
		$(CUDA_INCLUDE)/cuda_runtime_api.h \
		| sed -E 'p; s/_pt(sz|ds)$$//' | LC_ALL=C sort -u | sed 's/.*/FUNCTION(&)/' > $@

# Nothing runs, so the per-thread default stream's functions are the ordinary ones.
$(SIM_GENERATED)/driver.ld: $(SIM_GENERATED)/driver.inc
	sed -nE 's/FUNCTION\(((.*)_pt(sz|ds))\)/\1 = \2;/p' $< > $@

$(SIM_GENERATED)/runtime.ld: $(SIM_GENERATED)/runtime.inc
	{ sed -nE 's/.*define +cuda[A-Za-z0-9_]* +__CUDART_API_PT(SZ|DS)\((.*)\).*/\2 \1/p' \
		$(CUDA_INCLUDE)/cuda_runtime_api.h; echo '__cudaLaunchKernel SZ'; } \
		| sed -E 's/(.*) SZ/\1_ptsz = \1;/; s/(.*) DS/\1_ptds = \1;/' > $@

$(SIM_DRIVER): $(call sim_objects,tools/sim/driver/*.c report/base/gpus.c \
	preload/python/*.c preload/symbols.c preload/base/lock.c) $(SIM_GENERATED)/driver.ld
$(SIM)/libcudart-sim.so: $(call sim_objects,tools/sim/runtime/*.c) $(SIM_GENERATED)/runtime.ld
$(SIM)/libcublas-sim.so: $(call sim_objects,tools/sim/libraries/cublas*.c)
$(SIM)/libcudnn-sim.so: $(call sim_objects,tools/sim/libraries/cudnn*.c)
$(SIM)/libnccl-sim.so: $(call sim_objects,tools/sim/nccl/*.c)
$(SIM)/libnvidia-ml.so.1: $(call sim_objects,tools/sim/libraries/nvml*.c)
$(SIM)/libvramtrace-sim.so: $(call sim_objects,tools/sim/process/*.c tools/sim/torch/*.c \
	$(addprefix tools/sim/libraries/,cufft.c cupti.c cusolver.c) preload/symbols.c preload/base/lock.c) \
	$(call objects,preload/torch/abi_aarch64.S)
# Opened in place of cuDNN, cuBLAS and the like. dlsym() goes on to the libraries that it needs.
$(SIM)/libxla-sim.so: $(call sim_objects,tools/sim/xla/*.c) \
	$(addprefix $(SIM)/,libcublas-sim.so libcudnn-sim.so libnccl-sim.so libvramtrace-sim.so)
$(SIM)/libxla-sim.so: private SIM_LDFLAGS := -Wl,--no-as-needed
$(filter-out $(SIM_DRIVER),$(SIM_LIBRARIES)): $(SIM_DRIVER)

# -Bsymbolic: like NVIDIA's, a stand-in never reaches its own functions through a tracer's hooks.
$(SIM_LIBRARIES): tools/sim/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(SIM_LDFLAGS) -fno-sanitize=all -shared -o $@ $(filter-out %.map,$^) \
		-Wl,-soname,$(@F),-rpath,'$$ORIGIN',-Bsymbolic,-z,defs,-z,nodelete \
		-Wl,--version-script=tools/sim/exports.map -pthread -ldl

all: $(SIM_LIBRARIES)
TIDY_FLAGS += -I$(SIM_GENERATED)
