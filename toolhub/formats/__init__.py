"""Reads what users save or upload: text in any encoding, YAML, JSON, and PDF and office documents."""
