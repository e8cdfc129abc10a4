"""The web admin, under /admin/. `toolhub.web` says how to write a page."""
