#include "report/base/gpus.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

const struct gpu_profile gpu_profiles[] = {
    {"t4", "Tesla T4", 15095, 7, 5, 40, 1024, 64},
    {"v100", "Tesla V100-SXM2-16GB", 16160, 7, 0, 80, 2048, 96},
    {"v100-32gb", "Tesla V100-PCIE-32GB", 32510, 7, 0, 80, 2048, 96},
    {"a10g", "NVIDIA A10G", 22587, 8, 6, 80, 1536, 99},
    {"l4", "NVIDIA L4", 22491, 8, 9, 58, 1536, 99},
    {"l40s", "NVIDIA L40S", 45589, 8, 9, 142, 1536, 99},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 24259, 8, 6, 82, 1536, 99},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 24248, 8, 9, 128, 1536, 99},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 32117, 12, 0, 170, 1536, 99},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", 40339, 8, 0, 108, 2048, 163},
    {"a100-80gb", "NVIDIA A100-SXM4-80GB", 81051, 8, 0, 108, 2048, 163},
    {"h100-80gb", "NVIDIA H100 80GB HBM3", 81079, 9, 0, 132, 2048, 227},
    {"h200", "NVIDIA H200", 143156, 9, 0, 132, 2048, 227},
    {"b200", "NVIDIA B200", 182631, 10, 0, 148, 2048, 227},
};

const size_t gpu_profile_count = sizeof(gpu_profiles) / sizeof(gpu_profiles[0]);

static const struct {
    const char *alias, *name;
} aliases[] = {
    {"v100-16gb", "v100"}, {"3090", "rtx3090"},   {"4090", "rtx4090"},
    {"5090", "rtx5090"},   {"h100", "h100-80gb"},
};

static bool is_same_name(const char *typed, const char *name)
{
    for (;; typed++, name++) {
        typed += strspn(typed, "-_ ");
        name += strspn(name, "-");
        if (tolower((unsigned char)*typed) != *name)
            return false;
        if (!*name)
            return true;
    }
}

const struct gpu_profile *gpu_profile_find(const char *name)
{
    for (size_t i = 0; i < sizeof(aliases) / sizeof(aliases[0]); i++)
        if (is_same_name(name, aliases[i].alias))
            name = aliases[i].name;
    for (size_t i = 0; i < gpu_profile_count; i++)
        if (is_same_name(name, gpu_profiles[i].name))
            return &gpu_profiles[i];
    return NULL;
}

const struct gpu_profile *gpu_profile_with(uint64_t bytes)
{
    const struct gpu_profile *smallest = NULL;
    for (const struct gpu_profile *gpu = gpu_profiles; gpu < gpu_profiles + gpu_profile_count;
         gpu++)
        if ((uint64_t)gpu->memory_mib << 20 >= bytes &&
            (!smallest || gpu->memory_mib < smallest->memory_mib))
            smallest = gpu;
    return smallest;
}
