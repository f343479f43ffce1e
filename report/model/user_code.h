/* Tells the user's own files from those of Python and of installed packages. */
#pragma once

#include "report/read/catalog.h"

/* More of what counts as the user's: folders, files or package names. */
struct user_code {
    const char *const *paths;
    size_t count;
};

bool is_user_frame(const struct user_code *user_code, const struct frame *frame);

/* A file of Python's own library or of PyTorch: never the model's code. */
bool is_plumbing_frame(const struct frame *frame);
/* In code that torch.compile wrote. */
bool is_compiled_frame(const struct frame *frame);

/* A native frame of CUDA's runtime or driver. */
bool is_cuda_frame(const struct frame *frame);

/* A copy, to be freed, in which Windows' backslashes are slashes. */
char *path_with_slashes(const char *path);
