"""Scripts for the views' tests, and a way to find a line in one."""

import textwrap

MLP = """
    import json
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 512)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(6):
        batch = torch.randn(4096, 512).cuda()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    stats = torch.cuda.memory_stats()
    print(json.dumps({
        "allocations": stats["allocation.all.allocated"],
        "peak_allocated": stats["allocated_bytes.all.peak"],
        "peak_reserved": stats["reserved_bytes.all.peak"],
        "peak_requested": stats["requested_bytes.all.peak"],
    }))
"""

OUT_OF_MEMORY = """
    import torch

    def mebibytes(count):
        return {"size": (count << 20,), "dtype": torch.uint8, "device": "cuda"}

    large = torch.empty(**mebibytes(400))
    del large
    pin = torch.empty(**mebibytes(2))
    larger = torch.empty(**mebibytes(450))
"""

MARKUP = "</script><img src=x onerror=console.error(1)><!--"
HOSTILE_NAMES = [
    MARKUP,
    "=cmd|' /C calc'!A0",
    " +1",
    "-2",
    "@SUM(A1)",
    'a,"b";c',
    "two\nlines\r\t\x1b[2J",
    "next\x85line\x9b2J\x7f",
    "/* SCRIPT */ \u2028 é 模型",
]

HOSTILE = f"""
    import torch

    kept = []
    for number, name in enumerate({HOSTILE_NAMES!r}, 1):
        def allocate():
            kept.append(torch.empty(number << 20, device="cuda"))
        names = dict(co_filename=name, co_name=name)
        if hasattr(allocate.__code__, "co_qualname"):
            names["co_qualname"] = name
        allocate.__code__ = allocate.__code__.replace(**names)
        allocate()
"""


def line_of(script, fragment):
    """The number of the one line that has `fragment`, once the harness has written the script."""
    lines = textwrap.dedent(script).lstrip("\n").splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if fragment in line)
    return number
