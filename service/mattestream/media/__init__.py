"""Bytes to frames and back: images, video files, packets and color."""
