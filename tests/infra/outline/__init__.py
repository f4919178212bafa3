"""Brings both templates to one form, so that they can be compared."""
