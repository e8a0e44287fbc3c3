"""A run as one HTML page. Python decides what is on it and where; its script only shows that."""
