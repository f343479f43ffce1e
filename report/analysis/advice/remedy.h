/* One change, in the words of the library that the job uses. */
#pragma once

#include "report/analysis/advice/subject.h"

struct remedy {
    enum change change;
    uint64_t amount;
    char *title, *words;
    const char *cost, *brief_cost; /* a sentence, and a word or two */

    uint64_t peak;        /* of allocated memory, estimated */
    bool helps;           /* it lowers the peak by enough to be worth the change */
    const char *withheld; /* completes "No estimate: ...", in place of a peak; or NULL */
};

/* Leaves the last three zeros. */
struct remedy remedy_of(const struct subject *subject, enum change change, uint64_t amount);
void remedy_deinit(struct remedy *remedy);
