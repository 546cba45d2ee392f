"""Junction-tree propagation: order, contract, lower, propagate."""
