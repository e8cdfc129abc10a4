"""Starts, confines and ends the programs that sources run. `launching.Launcher` is the way in.

This file imports nothing, because each child's keeper loads it with only the standard library at hand.
"""
