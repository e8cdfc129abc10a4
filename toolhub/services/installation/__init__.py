"""Looks after the installation as a whole: set-up, diagnosis, backups and scheduled clean-up."""
