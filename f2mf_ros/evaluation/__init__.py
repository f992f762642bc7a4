"""Scoring forecasts beside baselines."""
