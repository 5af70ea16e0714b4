"""Makes every scheduling decision, without I/O, a clock or randomness. Start at `evaluate`."""
