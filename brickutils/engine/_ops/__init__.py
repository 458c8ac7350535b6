"""Ops and expressions that PyTensor lacks."""
