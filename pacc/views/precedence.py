"""The order among the members of one block, given what each waits for. Nothing here recurses."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

Waits: TypeAlias = Mapping[str, Collection[str]]


def in_order(waits: Waits) -> list[str]:
    """Each member after all that it waits for."""
    followers = _followers(waits)
    left = {member: len(awaited) for member, awaited in waits.items()}
    order = [member for member, count in left.items() if not count]
    for member in order:
        for follower in followers[member]:
            left[follower] -= 1
            if not left[follower]:
                order.append(follower)
    return order


def depths(waits: Waits) -> dict[str, int]:
    """The longest chain in front of each member. Members of one depth never wait for each other."""
    depth: dict[str, int] = {}
    for member in in_order(waits):
        depth[member] = max((depth[awaited] + 1 for awaited in waits[member]), default=0)
    return depth


def without_redundancy(waits: Waits) -> dict[str, list[str]]:
    """Leaves out each wait that a longer chain of waits implies."""
    order, followers = in_order(waits), _followers(waits)
    rank = {member: position for position, member in enumerate(order)}
    # Sets of ranks, as bits. One is held only from its member's first wait to its turn.
    implied: dict[str, int] = {}
    needed: dict[str, list[str]] = {}
    for member in order:
        ahead = implied.pop(member, 0)
        needed[member] = [awaited for awaited in waits[member] if not ahead >> rank[awaited] & 1]
        for awaited in needed[member]:
            ahead |= 1 << rank[awaited]
        for follower in followers[member]:
            implied[follower] = implied[follower] | ahead if follower in implied else ahead
    return {member: needed[member] for member in waits}


def _followers(waits: Waits) -> dict[str, list[str]]:
    followers: dict[str, list[str]] = {member: [] for member in waits}
    for member, all_awaited in waits.items():
        for awaited in all_awaited:
            followers[awaited].append(member)
    return followers
