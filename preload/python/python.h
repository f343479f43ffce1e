/* Reads this thread's Python frames without the GIL, whose taking under an allocator's lock would
 * deadlock. That is safe because a thread's own frames, and all that they hold, stand still while
 * it is in native code. Needs preload/symbols.c and preload/base/lock.c, and nothing else. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum python_support {
    PYTHON_ABSENT,
    PYTHON_SUPPORTED,
    PYTHON_UNSUPPORTED, /* an unknown version, or a free-threaded or otherwise unusual build */
};

/* Looks for an interpreter, unless one was found before. Until one is, there are no frames. */
enum python_support python_attach(void);
/* "3.12.1", or "" where absent. */
const char *python_version(void);
/* An address in the interpreter's module, or NULL. */
const void *python_code_address(void);

struct python_frame {
    const char *code;
    intptr_t position;
    const char *first_argument_type; /* NULL where there is none */
};

/* Stores this thread's frames, the innermost first, and returns how many. */
size_t python_frames(struct python_frame *frames, size_t capacity);

/* That of the frame which python_frames() would store at this index, or NULL. */
const void *python_first_argument(size_t depth);

/* Stands for all that python_frames() would give but the arguments themselves, and is 0 for no
 * frames. The addresses of code objects and classes get reused, so this holds only for frames
 * passed to python_watch(), and only while python_generation() stays the same. */
uint64_t python_frames_hash(void);
void python_watch(const struct python_frame *frame);
unsigned python_generation(void);

/* Texts are UTF-8, and cut to fit. */
struct python_place {
    char function[256]; /* qualified */
    char file[1024];
    char self_class[128];     /* "" but in a method */
    char self_ancestry[1024]; /* " Linear Module object " */
    uint32_t line;
};

/* For a frame that is still running. False for one that Python's tracebacks leave out. */
bool python_describe(const struct python_frame *frame, struct python_place *place);

/* Whether this thread is in the cycle collector. */
bool python_is_collecting(void);

/* At exit the interpreter frees the frames of daemon threads, also of one that is reading them.
 * Before it does, this has it end all reading but the main thread's and call `wait`, which must
 * outlast each call above that had begun. */
void python_guard_exit(void (*wait)(void));
