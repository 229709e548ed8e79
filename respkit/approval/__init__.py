"""Whether the requests of a trace are the approved ones. All of it is pure but `saving` and `stale`."""
