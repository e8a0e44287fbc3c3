"""`pacc.Runner`: hosts many runs inside a service, on a journal or on Temporal."""
