"""Turns a frame and its matte into the result, on any back end."""
