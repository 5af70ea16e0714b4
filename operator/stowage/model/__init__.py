"""The plain data that the scheduler works on, and the functions that read it from Kubernetes JSON."""
