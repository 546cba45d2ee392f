"""Dynamic Bayesian networks. `model.py` has the class, and `two_slice.py` its two networks.

A network of labels alone is answered and learned by `tabular/`, and one with numbers or the times
of an event log by `mixed/`. `verbs.py` and `learning.py` choose between them.
"""
