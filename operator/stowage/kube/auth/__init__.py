"""Finds the API server and the credentials for it, as kubectl does."""
