"""One module per suite. Each has `SECTIONS`, which maps a name to a function of `Options`."""
