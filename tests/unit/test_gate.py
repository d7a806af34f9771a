"""The order in which a hunt's engines get onto their device."""

import threading
import time

from harness.run.gate import Gate


def order_of_entry(gate, comers):
    """They all arrive, one after another, while the gate is full."""
    entered, threads = [], []

    def come(name, how):
        with gate.entered(**how):
            entered.append(name)

    with gate.entered(alone=True):
        for name, how in comers.items():
            threads.append(threading.Thread(target=come, args=(name, how)))
            threads[-1].start()
            while gate.waiting < len(threads):
                time.sleep(0.001)
        assert entered == []
    for thread in threads:
        thread.join()
    return entered


def test_tries_of_a_shrinker_enter_before_drawn_cases():
    comers = {"drawn": {}, "try": {"ahead": True}, "later": {}, "second try": {"ahead": True}}
    assert order_of_entry(Gate(1), comers) == ["try", "second try", "drawn", "later"]


def test_one_that_waits_to_be_alone_is_not_overtaken():
    comers = {"first": {}, "alone": {"alone": True}, "last": {}}
    assert order_of_entry(Gate(3), comers) == ["first", "alone", "last"]
