"""The one guarded way out: every connection that a source opens goes through here."""
