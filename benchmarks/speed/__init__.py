"""pacc and its peers, side by side. Run it with `make bench`."""
