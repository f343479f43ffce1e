#include "tools/sim/driver/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/services.h"

#define DEFAULT_GPU "a100-80gb"

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? strtoull(text, NULL, 10) : otherwise;
}

void gpu_uuid(int gpu, char bytes[16])
{
    static const char stem[15] = "vramtrace-sim-";
    memcpy(bytes, stem, sizeof(stem));
    bytes[15] = (char)gpu;
}

void gpu_uuid_text(int gpu, char text[GPU_UUID_TEXT_SIZE])
{
    char bytes[16];
    gpu_uuid(gpu, bytes);
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        text += sprintf(text, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x",
                        (unsigned char)bytes[i]);
}

/* The GPU that an entry of CUDA_VISIBLE_DEVICES names by number or UUID, or -1. */
static int gpu_named(const char *entry, size_t length, int gpu_count)
{
    char *end;
    long number = strtol(entry, &end, 10);
    if (end != entry)
        return number >= 0 && number < gpu_count ? (int)number : -1;
    for (int gpu = 0; gpu < gpu_count; gpu++) {
        char uuid[GPU_UUID_TEXT_SIZE];
        gpu_uuid_text(gpu, uuid);
        if (length == strlen(uuid) && memcmp(entry, uuid, length) == 0)
            return gpu;
    }
    return -1;
}

static void read_visible_devices(struct settings *result)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) {
        for (; result->visible_count < result->gpu_count; result->visible_count++)
            result->gpu_of_device[result->visible_count] = result->visible_count;
        return;
    }
    /* As in CUDA, the list ends at its first invalid entry. */
    while (*list && result->visible_count < result->gpu_count) {
        size_t length = strcspn(list, ",");
        int gpu = gpu_named(list, length, result->gpu_count);
        if (gpu < 0)
            return;
        result->gpu_of_device[result->visible_count++] = gpu;
        list += length + (list[length] == ',');
    }
}

static enum address_order read_address_order(void)
{
    const char *order = getenv(SIM_ENV_ADDRESSES);
    if (order && strcmp(order, "rising") == 0)
        return ADDRESSES_RISING;
    return order && strcmp(order, "reused") == 0 ? ADDRESSES_REUSED : ADDRESSES_FALLING;
}

struct settings settings_read(void)
{
    const char *name = getenv(SIM_ENV_GPU);
    const struct gpu_profile *profile = gpu_profile_find(name ? name : DEFAULT_GPU);
    if (!profile)
        profile = gpu_profile_find(DEFAULT_GPU);
    uint64_t gpu_count = number_from(SIM_ENV_GPUS, 1);
    struct settings result = {
        .profile = profile,
        .memory = number_from(SIM_ENV_MEMORY, (uint64_t)profile->memory_mib << 20),
        .session = number_from(SIM_ENV_SESSION, 0),
        .event_lag = number_from(SIM_ENV_EVENT_LAG, 0),
        .addresses = read_address_order(),
        .gpu_count = gpu_count < SIM_MAX_GPUS ? (int)gpu_count : SIM_MAX_GPUS,
    };
    result.context_size = sim_context_size(result.memory);
    read_visible_devices(&result);
    return result;
}

static struct settings fixed;

static void fix_settings(void)
{
    fixed = settings_read();
}

const struct settings *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fix_settings);
    return &fixed;
}

const char *vramtrace_simulated_gpu(void)
{
    return settings_read().profile->name;
}
