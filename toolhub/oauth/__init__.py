"""Signing in: OAuth for hosts, and the members' own site. To extend that site, add a module to `pages/`."""
