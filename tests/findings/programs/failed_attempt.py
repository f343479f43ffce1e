import contextlib

import torch
from kit import WIDTH, adam, main, mlp, update

TOO_MANY, ENOUGH = 1 << 23, 1 << 20


def retried_inside_except(fixed):
    def attempt(size):
        model(torch.randn(size, WIDTH, device="cuda")).sum().backward()  # blamed
        update(optimizer)

    model = mlp(depth=8)
    optimizer = adam(model)
    with contextlib.suppress(torch.OutOfMemoryError):
        try:
            attempt(TOO_MANY)
        except torch.OutOfMemoryError:
            if not fixed:
                attempt(ENOUGH)
        for _ in range(3):
            attempt(ENOUGH)
    return {"holder": "sys.exc_info()", "advice": "after the `except` block", "twin": ["oom"]}


def exception_kept_in_a_variable(fixed):
    def attempt(size):
        model(torch.randn(size, WIDTH, device="cuda")).sum().backward()  # blamed
        update(optimizer)

    model = mlp(depth=8)
    optimizer, last_error = adam(model), None
    for size in (512, 512, TOO_MANY, 512, 512, 512):
        try:
            attempt(size)
        except torch.OutOfMemoryError as error:
            last_error = str(error) if fixed else error
    return {
        "holder": "last_error",
        "advice": "str(error)",
        "twin": ["oom"],
        "saw": bool(last_error),
    }


main(globals())
