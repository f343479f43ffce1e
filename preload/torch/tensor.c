#include "preload/torch/tensor.h"

/* A virtual table and two reference counts, which share a word in later versions. */
#define SHORT_HEADER 2
#define LONG_HEADER 3
/* Below this, a word is a count and not a pointer. */
#define LOWEST_POINTER 4096

/* c10::DataPtr, the first member of a StorageImpl. */
struct data_pointer {
    word address, deleter, context, device;
};

unsigned tensor_header;

static bool read_storage(const word *impl, unsigned header, struct tensor_storage *storage)
{
    if (impl[header] < LOWEST_POINTER)
        return false;
    const struct data_pointer *data = (const void *)((const word *)impl[header] + header);
    *storage = (struct tensor_storage){data->address, DEVICE_INDEX(data->device)};
    return data->address && DEVICE_TYPE(data->device) == DEVICE_TYPE_CUDA;
}

COLD void tensor_learn_layout(const void *impl, struct tensor_storage known)
{
    const word *words = impl;
    unsigned header = words[SHORT_HEADER] < LOWEST_POINTER ? LONG_HEADER : SHORT_HEADER;
    /* In a layout that we do not know, the word may be a pair of counts. */
    bool is_pointer =
        words[header] % sizeof(word) == 0 && (uint32_t)words[header] >= LOWEST_POINTER;
    struct tensor_storage found = {0};
    if (is_pointer && read_storage(words, header, &found) && found.address == known.address &&
        found.device == known.device)
        PUBLISH(tensor_header, header);
}

bool tensor_storage(const void *impl, struct tensor_storage *storage)
{
    unsigned header = ACQUIRE(tensor_header);
    return header && impl && read_storage(impl, header, storage);
}
