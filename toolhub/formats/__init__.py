"""Reads what users save or upload: text in any encoding, YAML and JSON."""
