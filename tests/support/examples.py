"""Small training requests with known answers."""

import math
import secrets

# One in four is positive at x = 0, and three in four at x = 1.
XS, YS = [0, 0, 0, 0, 1, 1, 1, 1], [1, 0, 0, 0, 1, 1, 1, 0]
TOY = {"X": [[x] for x in XS], "y": YS}
FLIPPED = {"X": TOY["X"], "y": YS[::-1]}
TOY_CSV = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(XS, YS, strict=True))
SLOPE = math.log(9)


def slow(epochs, copies=250):
    """The same answer as TOY, in as long as is wanted."""
    return {
        "X": TOY["X"] * copies,
        "y": YS * copies,
        "hyperparameters": {"epochs": epochs, "learning_rate": 1},
    }


ENDLESS = slow(10_000_000)


def new_name():
    return f"test-{secrets.token_hex(4)}"
