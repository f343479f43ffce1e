#include "preload/python/layout.h"

#include <stddef.h>

/* clang-format off */
static const struct python_layout layouts[] = {
    {.minor = 9,
     .heap = {.handled = 144, .handled_value = 8, .handled_previous = 24, .thread_context = 240,
              .exception_traceback = 32, .code_names = 64, .code_free_names = 80,
              .code_stack_size = 32, .frame_globals = 48},
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .position = 104, .locals = 360},
     .code = {.size = 176, .name = 112, .file = 104, .first_line = 40, .line_table = 120,
              .argument_count = 16, .local_names = 72, .local_count = 28, .cell_names = 88,
              .cell_arguments = 96},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24},
    {.minor = 10,
     .heap = {.handled = 144, .handled_value = 8, .handled_previous = 24, .thread_context = 240,
              .exception_traceback = 32, .code_names = 64, .code_free_names = 80,
              .code_stack_size = 32, .frame_globals = 48},
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .position = 96, .locals = 352},
     .code = {.size = 176, .name = 112, .file = 104, .first_line = 40, .line_table = 120,
              .argument_count = 16, .local_names = 72, .local_count = 28, .cell_names = 88,
              .cell_arguments = 96},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24},
    {.minor = 11,
     .heap = {.handled = 120, .handled_value = 0, .handled_previous = 8, .thread_context = 224,
              .exception_traceback = 40, .code_names = 32, .code_stack_size = 68,
              .frame_globals = 8, .frame_of_object = 24, .frame_of_generator = 80,
              .shared_keys = 872},
     .thread = {.frame = 56, .has_c_frame = 1, .in_c_frame = 8},
     .frame = {.previous = 48, .code = 32, .position = 56, .locals = 72},
     .code = {.size = 184, .name = 128, .file = 112, .first_line = 72, .line_table = 136,
              .argument_count = 56, .local_names = 96, .first_traceable = 168},
     .ascii_data = 48, .compact_data = 72, .tuple_items = 24},
    {.minor = 12,
     .heap = {.handled = 104, .handled_value = 0, .handled_previous = 8, .thread_context = 208,
              .exception_traceback = 40, .code_names = 32, .code_stack_size = 64,
              .frame_globals = 24, .frame_of_object = 24, .frame_of_generator = 72,
              .shared_keys = 880},
     .thread = {.frame = 56, .has_c_frame = 1, .in_c_frame = 0},
     .frame = {.previous = 8, .code = 0, .position = 56, .locals = 72, .owner = 70},
     .code = {.size = 192, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
              .argument_count = 52, .local_names = 96, .first_traceable = 176},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .interpreter_gil = 384},
    {.minor = 13,
     .heap = {.handled = 120, .handled_value = 0, .handled_previous = 8, .thread_context = 208,
              .exception_traceback = 40, .code_names = 32, .code_stack_size = 64,
              .frame_globals = 24, .frame_of_object = 24, .frame_of_generator = 72,
              .shared_keys = 880},
     .thread = {.frame = 72},
     .frame = {.previous = 8, .code = 0, .position = 56, .locals = 72, .owner = 70},
     .code = {.size = 200, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
              .argument_count = 52, .local_names = 96, .first_traceable = 184},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 24, .interpreter_gil = 16},
    {.minor = 14,
     .heap = {.handled = 120, .handled_value = 0, .handled_previous = 8, .thread_context = 208,
              .exception_traceback = 40, .code_names = 32, .code_stack_size = 64,
              .frame_globals = 24, .frame_of_object = 24, .frame_of_generator = 72,
              .shared_keys = 880},
     .thread = {.frame = 72},
     .frame = {.previous = 8, .code = 0, .position = 56, .locals = 80, .owner = 74},
     .code = {.size = 208, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
              .argument_count = 52, .local_names = 96, .first_traceable = 192},
     .ascii_data = 40, .compact_data = 56, .tuple_items = 32, .interpreter_gil = 16,
     .debug_gc = 88, .debug_collecting = 656},
};
/* clang-format on */

const struct python_layout *python_layout_of(int minor)
{
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
