"""Bounds the computing that a tenant can ask for, such as validating arguments or applying a `select`.

Work runs on the event loop only when an upper bound on its cost is small. All other work goes to the `ComputePool`,
whose child processes have a hard budget of time and memory. Threads would not do, since native code holds the GIL
and cannot be stopped.

A child imports the module of each function that it runs. Those modules avoid Django, pydantic and `toolhub.contracts`,
which would make it start several times slower, and so they report bad input with ValueError.
"""
