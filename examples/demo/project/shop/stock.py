"""What is on the shelves."""


def reserve(stock, product, count):
    # FIXME: two orders at once can both take the last item.
    if stock[product] < count:
        raise ValueError(f"Only {stock[product]} left.")
    stock[product] -= count  # TODO: release the items if payment fails.
