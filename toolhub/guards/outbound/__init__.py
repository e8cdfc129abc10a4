"""Guards outbound connections. Every connection that a source opens goes through here."""
