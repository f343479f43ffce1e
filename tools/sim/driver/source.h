/* Tells from a script's text whether a value that it reads is only shown, or may steer it. */
#pragma once

#include <stdbool.h>

enum reading {
    READING_AMOUNT, /* a loss or a tally, which steers only where the text shows it to */
    READING_COUNT,  /* an integer, which steers unless the text shows it not to */
    READING_TRUTH,
};

/* For the read that this thread's innermost Python frame is making. */
bool source_may_steer(enum reading reading);
