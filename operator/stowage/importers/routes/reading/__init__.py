"""Reads one service's labels into routers, services and middlewares, in the terms of Traefik 3."""
