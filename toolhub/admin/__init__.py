"""The web admin."""

from django.contrib.admin import site

from toolhub.admin import pages

__all__ = ["pages", "site"]
