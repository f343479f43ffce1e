/* The cells of Jupyter notebooks. A kernel runs each under a made-up file name, and writes no such
 * file, so a cell's text can only come from a saved notebook. */
#pragma once

#include "report/read/source.h"

bool is_cell_file(const char *file);
/* Only a cell's top level says which cell runs. Its functions may be a thread's. */
bool is_top_of_cell(const struct frame *frame);
/* The file of the cell that a stack runs in, or NULL. */
const char *running_cell(const struct catalog *catalog, uint32_t stack);

struct saved_cell {
    uint32_t hash;      /* of its text, as ipykernel puts it in the file name */
    uint32_t execution; /* the number in `In [7]`, or 0 */
    char *text;
};

typedef ARRAY(struct saved_cell) saved_cells;

/* The code cells of the notebooks in the run's folder and beside the trace. A file that is not a
 * readable notebook is passed over. */
saved_cells saved_cells_find(const struct source *source);
void saved_cells_free(saved_cells *cells);

/* The cell that ran under this file name, or NULL where none has that very text. */
const struct saved_cell *saved_cell_of(const saved_cells *cells, const char *file);
/* A copy, to be freed, of a line without its indentation. Lines count from 1. */
char *saved_cell_line(const struct saved_cell *cell, uint32_t line);

/* The number that plain IPython puts in the file name, or 0. */
uint32_t cell_file_execution(const char *file);
