/* `try` and `catch (...)`, for C. */
#pragma once

#include <stdbool.h>

/* False where `action` throws a C++ exception, which is then destroyed. */
bool attempt(void (*action)(void *), void *argument);
