"""Reads the call log and the usage totals. Nothing here writes."""
