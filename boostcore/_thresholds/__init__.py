"""Tuning constants: `model` holds those that change results, `speed` those that do not."""
