"""Reports what converts without an error and would still not work as it did. Nothing here changes an object."""
