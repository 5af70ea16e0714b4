"""Evaluates HCL2 as Nomad does. python-hcl2 supplies only the grammar."""
