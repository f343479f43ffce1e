/* Autograd gives a gradient to every leaf that asks for one. This tells weights from inputs. */
#pragma once

#include "report/model/survey.h"

/* For a block that was made outside any pass, once each shape's `batch_like` is set. */
bool is_trained_leaf(const struct survey *survey, uint64_t allocation, uint32_t stack,
                     uint32_t shape);
