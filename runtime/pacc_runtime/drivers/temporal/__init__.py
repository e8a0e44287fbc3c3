"""The Temporal driver.

    workflow   keeps the run's log of outcomes, starts calls as activities, and keeps time
    turns      feeds the log to the machine, in a local activity, and says which calls to start
    calls      performs one call, on any worker
    remote     follows a run from outside, by feeding the same log to a machine of its own

The log is the run's whole state. A machine is only ever a cache of it.
"""
