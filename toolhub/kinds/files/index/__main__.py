"""The entry point of the watcher's and the builder's processes."""

import os
import sys

from toolhub.kinds.files.index.building import build
from toolhub.kinds.files.index.processes import read_location
from toolhub.kinds.files.index.watcher import watch

if sys.argv[1] == "watch":
    watch(read_location())
else:
    os.nice(10)
    build(read_location())
