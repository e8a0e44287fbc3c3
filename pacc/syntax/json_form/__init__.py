"""The JSON form, which every spelling becomes, and its decoder."""
