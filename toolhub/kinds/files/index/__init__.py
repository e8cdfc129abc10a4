"""Narrows the files that a search of a large root reads. docs/search-index.md gives the reasoning.

Two rules keep it from being stale. What the index holds of a file is filed under the file's stamp,
which any later write changes. And a stamp is taken on trust only while the kernel reports on that file.
"""
