import time


def wait_until(condition, what="", timeout=120, interval=0.1):
    """Return the condition's first true value. `what` is a text, or a function that gives one, for the failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up after {timeout} s on: {what() if callable(what) else what or condition}")
        time.sleep(interval)
    return value
