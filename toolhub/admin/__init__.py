"""The web admin."""

from toolhub.admin import pages

__all__ = ["pages"]
