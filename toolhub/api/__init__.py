"""The REST API, for provisioning."""

import importlib
import sys

# DRF imports each of these if it is installed, for features that this API does not use. They cost a server 20 MB.
_unused = [name for name in ("django.contrib.postgres", "requests", "pygments") if name not in sys.modules]
sys.modules.update(dict.fromkeys(_unused))  # type: ignore[arg-type]
try:
    importlib.import_module("rest_framework.compat")
finally:
    for _name in _unused:
        del sys.modules[_name]
