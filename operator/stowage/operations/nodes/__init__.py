"""Looks at nodes, labels them and drains them."""
