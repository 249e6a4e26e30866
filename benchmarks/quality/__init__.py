"""How good the mattes are, on subjects whose alpha is known. Run as `python -m benchmarks.quality`."""
