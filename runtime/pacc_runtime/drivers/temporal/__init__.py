"""The Temporal driver.

    workflow   keeps the run's log of outcomes, starts calls as activities, and keeps time
    machines   feeds the log to a machine, and says which calls to start
    waits      what the log says of events, and of the waits that take them
    worker     serves the workflow and its activities, and performs calls
    remote     a client's requests to the server
    follower   follows a run from a client, by feeding the same log to a machine of its own
    messages   what they say to each other, and `codec` how values are packed into it

The log is the run's whole state. A machine is only ever a cache of it.
"""
