"""Pixel operations on host arrays: geometry, color conversion and tone mapping."""
