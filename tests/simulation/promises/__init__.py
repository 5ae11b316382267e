"""The checks. They share nothing with the planners: they read SQL, receipts, and what the servers stored."""


class Broken(Exception):
    """`promise` is its number in docs/guarantees.md, or 0 for a fault of the engine itself."""

    def __init__(self, promise, message):
        super().__init__(f"{f'promise {promise} is broken' if promise else 'the engine failed'}: {message}")
        self.promise = promise


def require(condition, promise, message):
    if not condition:
        raise Broken(promise, message)
