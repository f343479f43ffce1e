/* NVML, the library behind nvidia-smi. It needs no context and knows nothing of graph capture, so
 * it can tell what a context costs and what other processes hold. It is optional: where it is
 * absent, or VRAMTRACE_NVML is 0, or the program has closed its descriptors, every answer is
 * "unknown". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call once for each GPU. Returns NULL for a GPU that it cannot tell about. */
struct nvml_device *nvml_open(const char *uuid);

/* Both take NULL. */
bool nvml_free_memory(struct nvml_device *device, uint64_t *bytes);
/* 0 where this process is not listed: before its first context, in a PID namespace, under MPS. */
uint64_t nvml_process_memory(struct nvml_device *device);
