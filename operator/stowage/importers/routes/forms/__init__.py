"""Writes routes as Traefik's own kinds, as Ingresses, or as routes of the Gateway API."""
