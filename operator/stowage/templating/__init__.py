"""Go templates, for job files, stacks and --format."""
