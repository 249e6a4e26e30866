"""`make bench-cores`: the throughput of one server on 1, 2, 4, ... cores. Linux only."""
