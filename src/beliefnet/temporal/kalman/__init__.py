"""Linear Gaussian state-space models: Kalman filtering, smoothing and fitting."""
