"""Numbers and names as a reader wants them."""

UNDEFINED = "–"


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return UNDEFINED
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}".replace("-", "−")
    return (f"{value:#.{digits}g}" if value else "0").replace("-", "−")


def count(value: float) -> str:
    """A number of rows, which weights can make fractional."""
    return f"{value:,.0f}" if value == round(value) and value < 1e15 else number(value)


def percent(share: float | None) -> str:
    return UNDEFINED if share is None else f"{100 * share:.{2 if 0 < share < 0.01 else 3}g}%"


def p_value(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def shorten(text: object, most: int = 120) -> str:
    whole = str(text)
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"
