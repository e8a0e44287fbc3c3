"""The language server. It never runs a folder's code unless its own command line allows that."""
