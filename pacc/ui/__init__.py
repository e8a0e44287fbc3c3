"""`pacc ui`: the page on which people see runs and answer them."""
