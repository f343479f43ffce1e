/* libunwind tests addresses by writing them to a pipe, and goes on using its numbers whatever the
 * program has made of them. So it gets none on our behalf. */
#include <errno.h>
#include <unistd.h>

#include "preload/libc/next.h"
#include "preload/stack/unwind.h"

FIND_AT_LOAD(pipe2)

EXPORT int pipe2(int ends[2], int flags)
{
    if (!unwind_is_under_way())
        return NEXT(pipe2)(ends, flags);
    errno = EMFILE;
    return -1;
}
