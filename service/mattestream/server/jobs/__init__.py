"""Durable video jobs. Only `workflows` imports DBOS, so a server without jobs does not load it."""
