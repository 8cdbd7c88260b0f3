"""Sockets, processes and the clock. It needs the extra `live`, and imports each part only when asked."""
