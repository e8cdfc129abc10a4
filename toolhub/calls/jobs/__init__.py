"""Runs slow calls as jobs. A job's row holds all its state, and the queue and the bus only wake whoever waits."""
