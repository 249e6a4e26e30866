"""The HTTP server: REST routes, the stream protocol and its WebSocket handler."""
