"""Every write of configuration: authorise, validate, save, record. All doors come through here."""
