"""Dynamic networks with numbers or the times of an event log: regressions and particles."""
