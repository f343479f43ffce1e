/* NVML keeps descriptors in the program's table, and uses their numbers whatever becomes of them.
 * It cannot be given a table apart, since the program may use the same library. */
#pragma once

#include <stdbool.h>

#define WATCHED_DESCRIPTORS 64

/* The numbers that new descriptors will get. */
struct free_descriptors {
    int numbers[WATCHED_DESCRIPTORS];
};

/* Before and after calls that may open some. */
struct free_descriptors nvml_descriptors_before(void);
void nvml_descriptors_after(const struct free_descriptors *before);

/* False for good once the program has closed or replaced one. */
bool nvml_descriptors_are_intact(void);
