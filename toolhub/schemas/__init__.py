"""JSON Schema, with no database: validates a call's arguments, and publishes a tool's schema to hosts."""
