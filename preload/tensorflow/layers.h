/* An inventory of Keras's models, layers, weights and optimizers. */
#pragma once

#include "preload/format.h"

/* Has one taken at the next safe point. For any thread, outside the tracer. */
void layers_request(enum trace_census reason);
