"""Manages accounts, memberships, invitations, and the consents that members give to hosts."""
