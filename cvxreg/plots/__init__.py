"""Drawings of results. They take plain arrays, and take and return matplotlib axes."""
