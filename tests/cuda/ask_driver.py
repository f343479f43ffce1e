"""Asks NVIDIA's driver for functions, and prints which of its exports each answer stands for.

Usage: ask_driver.py QUESTIONS, which is JSON: base names, symbols, versions and flags.
"""

import ctypes
import itertools
import json
import sys
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

LOOKUPS = ("cuGetProcAddress", "cuGetProcAddress_v2")


def address_of(function):
    return ctypes.cast(function, c_void_p).value


def file_of(address):
    info = (c_char_p * 4)()
    ctypes.CDLL(None).dladdr(c_void_p(address), info)
    return info[0].decode().rpartition("/")[2]


def main():
    names, symbols, versions, all_flags = json.loads(sys.argv[1])
    driver = ctypes.CDLL("libcuda.so.1")
    # Under the tracer these are wrappers, one for each row of its table.
    exports = {symbol: driver[symbol] for symbol in symbols if hasattr(driver, symbol)}
    symbol_at = {address_of(function): symbol for symbol, function in exports.items()}
    answers = {}
    for question in itertools.product(LOOKUPS, names, versions, all_flags):
        form, name, version, flags = question
        found, status = c_void_p(), c_int(-1)
        error = driver[form](name.encode(), byref(found), version, c_uint64(flags), byref(status))
        symbol = found.value and symbol_at.get(found.value, "unknown")
        answers[" ".join(map(str, question))] = [symbol, error, status.value]
    # With no cuInit() before them, all calls are refused, on a machine with a GPU too.
    calls = {s: f(*[c_uint64(0)] * 6) for s, f in exports.items() if s not in LOOKUPS}
    files = {symbol: file_of(address) for address, symbol in symbol_at.items()}
    version = c_int()
    driver.cuDriverGetVersion(byref(version))
    print(
        json.dumps({"version": version.value, "answers": answers, "calls": calls, "files": files})
    )


if __name__ == "__main__":
    main()
