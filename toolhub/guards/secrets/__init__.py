"""Keeps secrets safe: encrypted at rest, named by reference in settings, and masked in all output."""
