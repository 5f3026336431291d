#!/bin/sh
# sh test.sh TENON PLUGIN.so: runs the conformance suite, then tries the plugin in its pipeline.
set -eu
"$1" check "$2"
cd "$(dirname "$0")"
