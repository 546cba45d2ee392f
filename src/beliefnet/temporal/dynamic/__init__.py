"""Dynamic Bayesian networks, as in Murphy's thesis (2002). `routes.py` is the map of inference."""
