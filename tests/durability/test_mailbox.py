"""The rules by which events answer waits, apart from any engine."""

import pytest

from pacc import UsageError
from pacc_runtime.drivers.mailbox import Delivery, Mailbox, delivery_time

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def waiting(*events, **waits):
    """Each wait was asked at the time 100, and they are written in the order given."""
    mailbox = Mailbox()
    for order, (call, arguments) in reversed(list(enumerate(waits.items()))):
        mailbox.open(call, arguments, 100.0, (order,))
    for event in events:
        mailbox.add(Delivery(*event))
    return mailbox


def answers(mailbox, now):
    return [(call, outcome.kind, outcome.value) for call, outcome in mailbox.answers(now)]


def test_events_go_in_their_order_to_waits_in_written_order():
    mailbox = waiting(
        ("x", 1, 5), ("y", 2, 6), ("x", 3, 7), z={"name": "x"}, a={"name": "x"}, b={"name": "x"}
    )
    assert answers(mailbox, 101) == [("z", "returned", 1), ("a", "returned", 3)]
    assert (answers(mailbox, 1e9), mailbox.names(), mailbox.next_deadline()) == ([], {"x"}, None)


@pytest.mark.parametrize(("at", "kind"), [(109.9, "returned"), (110, "returned"), (110.1, "elapsed")])
def test_the_delivery_time_decides_however_late_the_look(at, kind):
    ((_, outcome),) = waiting(("x", 1, at), a={"name": "x", "seconds": 10}).answers(1e9)
    assert outcome.kind == kind


def test_a_late_event_is_kept_for_the_next_wait():
    mailbox = waiting(("x", 1, 111), a={"name": "x", "seconds": 10})
    assert answers(mailbox, 112) == [("a", "elapsed", None)]
    mailbox.open("b", {"name": "x", "seconds": 0}, 112)
    assert answers(mailbox, 112) == [("b", "returned", 1)]


def test_a_wait_that_drops_an_event_keeps_its_turn():
    wait = {"name": "x", "type": TEXT, "seconds": 1}
    mailbox = waiting(("x", 5, 1), ("x", "yes", 2), a=wait, b=wait)
    ((call, dropped),) = mailbox.answers(200)
    assert (call, dropped.kind, dropped.attribution.at) == ("a", "refused", 1)
    assert "must be `string`" in dropped.message
    assert answers(mailbox, 200) == []
    mailbox.open("a", wait, 100.0, (0,))
    assert answers(mailbox, 200) == [("a", "returned", "yes"), ("b", "elapsed", None)]


def test_an_event_passes_over_a_wait_that_it_does_not_fit():
    mailbox = waiting(("x", 5, 1), a={"name": "x", "type": TEXT}, b={"name": "x", "type": NUMBER})
    assert answers(mailbox, 101) == [("b", "returned", 5)]


def test_an_event_is_refused_only_by_a_wait_that_it_would_answer():
    wait = {"name": "x", "type": TEXT, "seconds": 10}
    with pytest.raises(UsageError, match="does not fit the type that `a` waits for"):
        waiting(a=wait).would_answer(Delivery("x", 5, 101))
    assert waiting(a=wait).would_answer(Delivery("x", "yes", 101))
    assert not waiting(a=wait).would_answer(Delivery("y", 5, 101))
    assert not waiting(a=wait).would_answer(Delivery("x", 5, 111))
    assert not waiting(("x", "first", 100), a=wait).would_answer(Delivery("x", 5, 101))


def test_only_a_sleep_with_a_minute_left_is_sat_out():
    assert [waiting(a={"seconds": 90}).sits_out(now) for now in (129, 130)] == [False, True]
    assert not waiting(a={"name": "x", "seconds": 1}).sits_out(100)


def test_delivery_times_rise_even_if_the_clock_does_not():
    assert 5 < delivery_time(4, 5) == delivery_time(5, 5) < delivery_time(6, 5) == 6
