"""Deploys workloads together with their core Services, routes and generated Secrets."""
