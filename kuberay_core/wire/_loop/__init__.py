"""A whole controller as a state machine with no I/O.

`watcher`, `queue` and `lease` are small machines, each with its table of states, that know nothing of each
other. `feeds`, `passes` and `election` apply them to a `Step`, the working copy of a loop's state, and
`loop` hands each input to one of those three.

Everything that waits is a *channel*: a feed, a root's pass, or the Lease. A channel has at most one
`Ticket`, for a request in flight or for a pause, and every ticket has an end. So nothing waits for ever,
whatever the driver's sockets do, and a reply that comes too late is known by its ticket and dropped.
"""
