"""Shares a process's threads and event loop between tenants, so that none can stall another."""
