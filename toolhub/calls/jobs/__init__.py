"""Slow calls as jobs. The row holds all the state; the queue and the bus only wake whoever waits."""
