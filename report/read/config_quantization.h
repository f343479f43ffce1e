/* How a checkpoint packs its weights, as its config's `quantization_config` says. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct quantization {
    const char *method; /* NULL for weights that are not quantized */
    uint64_t bits;
    /* A block of so many rows and columns shares a scale. 0 stands for all of them. */
    uint64_t block_rows, block_columns;
    double block_bytes;  /* its scale and zero point */
    double column_bytes; /* for the index of each column's block */
    bool of_experts;     /* and not only of nn.Linear */
    bool of_head;
    bool can_expand; /* transformers can load it in 16 bits, to be trained */
};

/* What BitsAndBytesConfig gives by default, at 4 or 8 bits. */
struct quantization quantization_on_load(uint64_t bits);
bool quantization_is_bitsandbytes(const struct quantization *quantization);

double quantization_bytes(const struct quantization *quantization, double rows, double columns);

struct json_t;

/* Returns whether `settings` says no more than `quantization` now does. */
bool quantization_read(const struct json_t *settings, struct quantization *quantization);
