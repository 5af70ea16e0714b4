"""Converts the labels and tags that Traefik and Fabio read to Ingresses, Gateway API routes or Traefik's own kinds."""
