"""What one process holds in order to serve calls. Start reading at `hub.py`."""
