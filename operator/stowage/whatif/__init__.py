"""Uses of `evaluate` that change nothing: plans, forecasts and simulations."""
