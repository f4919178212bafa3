"""Checks of the Terraform module and the SAM template, without AWS."""
