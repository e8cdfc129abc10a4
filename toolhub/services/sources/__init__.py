"""Adds, changes and reloads sources, and keeps their stored tools up to date."""
