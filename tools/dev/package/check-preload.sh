#!/bin/bash
# Usage: register.sh FOLDER
# Says what it takes for LD_PRELOAD to find the tracer in FOLDER by its bare name, if anything.
set -eu

found=$(LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=libvramtrace.so /bin/true 2>/dev/null |
    sed -n 's/.*libvramtrace.so => \(.*\) (.*/\1/p')
if ! [ "$found" -ef "$1/libvramtrace.so" ]; then
    echo "For LD_PRELOAD=libvramtrace.so to find this tracer, add to your shell's start-up file:"
    echo "    export LD_LIBRARY_PATH=\"$1\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}\""
fi
