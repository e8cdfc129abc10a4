"""The Django project. It holds only wiring: settings, URLs and entry points."""
