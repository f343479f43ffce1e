"""The programs' commands and flags, as their --help gives them."""

import functools
import re

COMMANDS = [
    "vramtrace",
    "vramtrace run",
    "vramtrace fit",
    "vramtrace estimate",
    "vramtrace hollow",
    "vramtrace doctor",
    "vramtrace-report",
]


@functools.cache
def help_text(build, command):
    return build.call(*command.split(), "--help").stdout


def flags(build, command):
    return set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", help_text(build, command), re.MULTILINE))
