"""What the sources that find their own matte share: edge colors, motion, and smoothing over time."""
