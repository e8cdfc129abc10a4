"""Reaches the files of a root, and nothing else.

The kernel is never given a path of several parts, and never follows a link. Each part is opened
relative to the folder before it, so nothing can be swapped between a check and a use.
"""
