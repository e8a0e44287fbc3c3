"""A shopping cart. Prices are in cents."""


def total(items, discount=0):
    # FIXME: a discount over 100 percent makes the total negative.
    full = sum(item["price"] * item["count"] for item in items)
    # TODO: add sales tax by region.
    return full * (100 - discount) // 100
