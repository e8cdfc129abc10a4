"""Benchmarks. Each runs Toolhub beside its peers, and checks every reply."""
