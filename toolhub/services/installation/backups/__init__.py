"""Backs up an installation while it serves, and restores it.

`creating` and `restoring` are the two ways in, and `archive` is the format between them. A backup takes one folder at a
time: `roots` or `programs` copies a snapshot of it into a `spool`, and only then is it compressed.
"""
