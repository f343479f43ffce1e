/* The bytes that belong to one weight: as optimizer state, and as scratch in a step. */
#pragma once

#include "report/analysis/formula/autograd.h"
#include "report/analysis/formula/job.h"

/* The weights' dtype under a precision. Autocast leaves them in fp32. */
enum dtype precision_dtype(enum precision precision);

/* As torch.optim keeps it, in the weight's own dtype. */
double optimizer_state_bytes(enum optimizer optimizer, struct extent weight, enum dtype dtype);

/* Scratch at its largest, fed with the bytes of each trained weight in the optimizer's order. */
struct optimizer_scratch {
    enum optimizer optimizer;
    enum optimizer_kernel kernel;
    double bytes, previous;
};
void optimizer_scratch_add(struct optimizer_scratch *scratch, double weight_bytes);

/* How many tensors of a weight's size the optimizer keeps. */
int optimizer_state_count(enum optimizer optimizer);
