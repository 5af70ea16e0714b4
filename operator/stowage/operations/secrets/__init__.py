"""Manages Secrets and ConfigMaps as Nomad's `var` and Docker's `secret` and `config` do."""
