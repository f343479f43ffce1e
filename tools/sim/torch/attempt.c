#include "tools/sim/torch/attempt.h"

#include <setjmp.h>
#include <unwind.h>

#include "tools/sim/torch/symbols.h"

static __thread jmp_buf *landing;

typedef void *begin_catch(void *exception);
typedef void end_catch(void);

/* The unwinder asks this what to do at guard()'s frame: once while it looks for a handler, and
 * again when it has run the destructors of every frame below. */
__attribute__((used, visibility("hidden"))) _Unwind_Reason_Code
catch_everything(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                 struct _Unwind_Exception *exception, struct _Unwind_Context *context)
{
    (void)version, (void)class, (void)context;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    if (!(actions & _UA_HANDLER_FRAME))
        return _URC_CONTINUE_UNWIND; /* the thread is being cancelled */
    TORCH_FUNCTION(begin_catch, "__cxa_begin_catch")(exception);
    TORCH_FUNCTION(end_catch, "__cxa_end_catch")();
    longjmp(*landing, 1);
}

static __attribute__((noinline)) void guard(void (*action)(void *), void *argument)
{
    action(argument);
    /* 0x1b: a 32-bit offset. Standing last, this also keeps the call from becoming a jump. */
    __asm__ volatile(".cfi_personality 0x1b, catch_everything");
}

bool attempt(void (*action)(void *), void *argument)
{
    jmp_buf here, *outer = landing;
    landing = &here;
    if (setjmp(here)) {
        landing = outer;
        return false;
    }
    guard(action, argument);
    landing = outer;
    return true;
}
