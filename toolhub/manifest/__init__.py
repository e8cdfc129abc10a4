"""Reads, applies and exports manifests, which hold the configuration as a file."""
