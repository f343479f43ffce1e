/* Text for a terminal or a file. Whatever is printed is made safe first: control characters and
 * bytes that are not UTF-8 appear as escapes, so the user's text cannot move the cursor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "report/base/bucket.h"

#define SCREEN_COLUMNS 80

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_BAD,
    STYLE_WARNING,
    STYLE_GOOD,
    STYLE_CODE,
    STYLE_BUCKET, /* plus an enum bucket */
};

struct screen {
    FILE *out;
    bool colour;
    int width;
    int column; /* from 0 */
};

/* 80 columns, in colour only on a terminal and without NO_COLOR. */
struct screen screen_on(FILE *out);

#define SCREEN_FORMAT(at) __attribute__((format(printf, at, (at) + 1)))

/* Adds to the line, and cuts what would pass its end with "...". */
SCREEN_FORMAT(3) void screen_put(struct screen *screen, int style, const char *format, ...);
/* The same, and ends the line. */
SCREEN_FORMAT(3) void screen_line(struct screen *screen, int style, const char *format, ...);
void screen_newline(struct screen *screen);
/* Adds spaces up to `column`. */
void screen_pad(struct screen *screen, int column);
/* Exactly `width` columns. Text that is too long loses its start, as suits a path. */
void screen_cell(struct screen *screen, int style, int width, const char *text);
/* A paragraph that goes on from the current column, breaks at spaces, and ends its last line.
 * Further lines start at `indent`. Nothing is cut, so a line to paste stays whole. */
SCREEN_FORMAT(4)
void screen_wrap(struct screen *screen, int style, int indent, const char *format, ...);
/* An empty line, then the start of a line in bold. */
SCREEN_FORMAT(2) void screen_heading(struct screen *screen, const char *format, ...);
/* `part / whole` of `width` columns, filled with '#'. */
void screen_bar(struct screen *screen, int style, int width, uint64_t part, uint64_t whole);

/* Columns that the text takes once made safe. */
int screen_width_of(const char *text);

/* The unit for a table whose largest figure is `largest`: MiB, or GiB from 10 GiB on. */
struct unit {
    const char *name;
    double bytes;
    int decimals;
};

struct unit unit_for(uint64_t largest);
/* A figure, right-aligned in `width` columns. */
void screen_amount(struct screen *screen, int style, int width, struct unit unit, uint64_t bytes);
/* `left - right`, with its sign. */
void screen_difference(struct screen *screen, int width, struct unit unit, uint64_t left,
                       uint64_t right);
