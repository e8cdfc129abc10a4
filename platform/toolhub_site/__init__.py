"""The Django project: settings, URLs and entry points. Wiring only."""
