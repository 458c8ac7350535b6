"""Finding out what training has changed in objects that do not say so themselves."""
