"""Noisy positions to smooth tracks: an application of the Kalman filter."""
