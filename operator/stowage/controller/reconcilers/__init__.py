"""Background loops for what no plan covers: nodes, sticky disks and clean-up."""
