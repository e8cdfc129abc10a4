"""The one pipeline of a call: identify, look up, check, run, record."""
