/* What is asked of PyTorch's allocator of pinned host memory, which rounds it up. */
#pragma once

void pinned_watch(void);
