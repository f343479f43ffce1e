/* The simulated GPU's doubts, as the terminal, the page and JSON give them. */
#pragma once

#include <jansson.h>

#include "report/read/doubt.h"
#include "report/view/text/screen.h"

/* A few lines at most, and none without a doubt. */
void text_doubts(struct screen *screen, const doubt_list *doubts);
json_t *json_doubts(const doubt_list *doubts);
