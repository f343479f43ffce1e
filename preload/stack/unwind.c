#include "preload/stack/unwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

/* Only its header is needed to build, and not even that if libgcc alone will do. On aarch64 it
 * reads memory past its accessors, and 1.6 crashes where pages have 64 KiB. */
#define UNW_LOCAL_ONLY
#if defined(__x86_64__) && __has_include(<libunwind.h>)
#include <libunwind.h>
#endif

#include "preload/base/aside.h"
#include "preload/base/lock.h"
#include "preload/base/signals.h"
#include "preload/symbols.h"

#define SMALLEST_PAGE 4096
#define LIBUNWIND "libunwind.so.8"
/* libunwind's names are macros for ones that tell the architecture. */
#define QUOTE(name) #name
#define NAME_OF(function) QUOTE(function)

#if defined(__x86_64__)
#define FRAME_POINTER 6 /* in DWARF's numbering, which libunwind shares */
#elif defined(__aarch64__)
#define FRAME_POINTER 29
#else
#error "vramtrace runs on x86-64 and aarch64"
#endif

struct walk {
    struct native_frame *frames;
    size_t count, capacity;
    struct address_range stop;
    uintptr_t readable_page; /* the last that was found so, plus one */
};

/* While libunwind works for this thread, which takes no signal then. */
static THREAD_LOCAL struct walk *current_walk;

bool unwind_is_under_way(void)
{
    return current_walk != NULL;
}

/* Returns whether to go on. */
static bool add_frame(struct walk *walk, struct native_frame frame)
{
    if (!frame.ip)
        return false;
    walk->frames[walk->count++] = frame;
    return walk->count < walk->capacity && !range_has(walk->stop, frame.ip);
}

static _Unwind_Reason_Code add_libgcc_frame(struct _Unwind_Context *context, void *walk)
{
    struct native_frame frame = {_Unwind_GetIP(context), _Unwind_GetCFA(context),
                                 _Unwind_GetGR(context, FRAME_POINTER)};
    return add_frame(walk, frame) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

#ifdef UNW_ARCH_OBJ /* LLVM has a header of the same name, for another library */

static struct {
    int (*get_context)(unw_context_t *);
    int (*init)(unw_cursor_t *, unw_context_t *);
    int (*get_register)(unw_cursor_t *, int, unw_word_t *);
    int (*access_memory)(unw_addr_space_t, unw_word_t, unw_word_t *, int, void *); /* its own */
    int (*step)(unw_cursor_t *);                                                   /* set last */
} libunwind;

/* The kernel reads the mask before it finds that the request makes no sense. */
static bool is_readable(struct walk *walk, uintptr_t address)
{
    uintptr_t page = address / SMALLEST_PAGE + 1;
    if (page == walk->readable_page && address % SMALLEST_PAGE <= SMALLEST_PAGE - sizeof(uint64_t))
        return true;
    if (!address || !syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) ||
        errno == EFAULT)
        return false;
    walk->readable_page = page;
    return true;
}

/* In place of libunwind's accessor, which needs its pipe. The program may use the library too. */
static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                         int is_write, void *argument)
{
    if (!current_walk)
        return ACQUIRE(libunwind.access_memory)(space, address, value, is_write, argument);
    if (is_write || !is_readable(current_walk, address))
        return -UNW_EINVAL;
    memcpy(value, (const void *)address, sizeof *value);
    return 0;
}

/* The library sets itself up at its first cursor, which threads must not race to make. */
static bool set_up(void)
{
    unw_accessors_t *(*accessors_of)(unw_addr_space_t) =
        symbol_in(LIBUNWIND, NAME_OF(unw_get_accessors));
    const unw_addr_space_t *space = symbol_in(LIBUNWIND, NAME_OF(unw_local_addr_space));
    if (!accessors_of || !space || !libunwind.get_context || !libunwind.init ||
        !libunwind.get_register)
        return false;
    UNDISTURBED();
    NO_SIGNALS();
    unw_context_t context;
    unw_cursor_t cursor;
    struct walk walk = {0};
    current_walk = &walk;
    bool works = !libunwind.get_context(&context) && !libunwind.init(&cursor, &context);
    if (works) {
        unw_accessors_t *accessors = accessors_of(*space);
        PUBLISH(libunwind.access_memory, accessors->access_mem);
        PUBLISH(accessors->access_mem, access_memory);
    }
    current_walk = NULL;
    return works;
}

/* In the global scope, its _Unwind_* functions would take over the program's exceptions. */
static void load(void *is_loaded)
{
    *(bool *)is_loaded = dlopen(LIBUNWIND, RTLD_NOW | RTLD_LOCAL);
    dlerror();
}

void unwind_prepare(void)
{
    static bool has_tried;
    if (__atomic_exchange_n(&has_tried, true, __ATOMIC_RELAXED))
        return;
    const char *choice = getenv("VRAMTRACE_UNWINDER");
    if (choice && !strcmp(choice, "libgcc"))
        return;
    bool is_loaded = false;
    aside_with_streams(load, &is_loaded); /* the loader opens, reads and closes files */
    if (!is_loaded)
        return;
    libunwind.get_context = symbol_in(LIBUNWIND, NAME_OF(UNW_ARCH_OBJ(getcontext)));
    libunwind.init = symbol_in(LIBUNWIND, NAME_OF(unw_init_local));
    libunwind.get_register = symbol_in(LIBUNWIND, NAME_OF(unw_get_reg));
    if (set_up())
        PUBLISH(libunwind.step, symbol_in(LIBUNWIND, NAME_OF(unw_step)));
}

static bool walk_with_libunwind(struct walk *walk)
{
    if (!ACQUIRE(libunwind.step))
        return false;
    NO_SIGNALS();
    unw_context_t context;
    unw_cursor_t cursor;
    current_walk = walk;
    bool has_cursor = !libunwind.get_context(&context) && !libunwind.init(&cursor, &context);
    for (bool goes_on = has_cursor; goes_on;) {
        struct native_frame frame = {0};
        libunwind.get_register(&cursor, UNW_REG_IP, &frame.ip);
        libunwind.get_register(&cursor, UNW_REG_SP, &frame.sp);
        libunwind.get_register(&cursor, FRAME_POINTER, &frame.fp);
        goes_on = add_frame(walk, frame) && libunwind.step(&cursor) > 0;
    }
    current_walk = NULL;
    return has_cursor;
}

#else

void unwind_prepare(void)
{
}

static bool walk_with_libunwind(struct walk *walk)
{
    (void)walk;
    return false;
}

#endif

size_t unwind(struct native_frame *frames, size_t capacity, struct address_range stop)
{
    UNDISTURBED();
    struct walk walk = {.frames = frames, .capacity = capacity, .stop = stop};
    if (!walk_with_libunwind(&walk))
        _Unwind_Backtrace(add_libgcc_frame, &walk);
    return walk.count;
}
