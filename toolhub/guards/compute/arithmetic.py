"""Evaluates arithmetic on exact fractions, so that 0.1 + 0.2 is 0.3 and 1 / 3 * 3 is 1."""

import decimal
import math
import operator
import re
import time
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from toolhub.wording import quoted

MAX_LENGTH = 1000
MAX_DIGITS = 1000
MAX_NESTING = 100
SHOWN_DIGITS = 16
#: This many digits are kept of a root, or of a fraction that has grown too long.
KEPT_DIGITS = 50

_LARGEST = 10**MAX_DIGITS
_ROUNDING = decimal.Context(
    KEPT_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS - 1, traps=[decimal.Overflow, decimal.Subnormal]
)
_TOO_LARGE = f"A number would have more than {MAX_DIGITS} digits. Use smaller numbers."
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([-+]?[0-9]+))?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|\*\*|//|[^\W\d]+|\S")
_TYPOGRAPHIC = str.maketrans({"×": "*", "÷": "/", "−": "-"})
_POWERS = ("**", "^")


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if base < 0 and exponent.denominator != 1:
        raise ValueError("A negative number has no real fractional power.")
    size = max(abs(base.numerator), base.denominator).bit_length() - 1
    if not size or (exponent.denominator == 1 and size * abs(exponent) <= _LARGEST.bit_length()):
        return base**exponent.numerator
    if abs(exponent) > 10**SHOWN_DIGITS:
        raise ValueError(_TOO_LARGE)
    # The extra digits absorb the rounding of both numbers, so that 8 ** (1 / 3) is 2.
    with decimal.localcontext(prec=2 * KEPT_DIGITS):
        power = _as_decimal(base) ** _as_decimal(exponent)
    decimal.getcontext().flags[decimal.Inexact] = True
    return Fraction(+power)


#: Each operator's precedence and meaning. A sign binds between products and powers.
_OPERATORS: dict[str, tuple[int, Callable[[Fraction, Fraction], Any]]] = {
    "+": (1, operator.add),
    "-": (1, operator.sub),
    "*": (2, operator.mul),
    "/": (2, operator.truediv),
    "//": (2, operator.floordiv),
    "%": (2, operator.mod),
    **dict.fromkeys(_POWERS, (3, _power)),
}


def evaluate(expression: str, seconds: float = math.inf) -> str:
    """Raises ValueError, or TimeoutError after that much processor time. No single step takes a millisecond."""
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression is longer than {MAX_LENGTH} characters. Split it into steps.")
    # Only full-width forms are folded: the rest of NFKC would turn 2² into 22.
    plain = re.sub("[！-～]", lambda match: unicodedata.normalize("NFKC", match[0]), expression)
    tokens = [match[0] for match in _TOKEN.finditer(plain.translate(_TYPOGRAPHIC))][::-1]
    try:
        with decimal.localcontext(_ROUNDING) as rounding:
            value = _expression(tokens, precedence=1, nesting=0, deadline=time.thread_time() + seconds)
    except ZeroDivisionError:
        raise ValueError("Division by zero. Use a divisor other than 0.") from None
    except (decimal.Overflow, decimal.Subnormal):
        raise ValueError(_TOO_LARGE) from None
    if tokens:
        raise _unexpected(tokens[-1])
    return _written(value, exact=not rounding.flags[decimal.Inexact])


def _expression(tokens: list[str], precedence: int, nesting: int, deadline: float) -> Fraction:
    if nesting > MAX_NESTING:
        raise ValueError(f"The expression nests more than {MAX_NESTING} deep. Split it into steps.")
    value = _operand(tokens, nesting, deadline)
    while tokens and tokens[-1] in _OPERATORS and _OPERATORS[tokens[-1]][0] >= precedence:
        symbol = tokens.pop()
        binding, apply = _OPERATORS[symbol]
        right = _expression(tokens, binding if symbol in _POWERS else binding + 1, nesting + 1, deadline)
        if time.thread_time() > deadline:
            raise TimeoutError
        value = _bounded(Fraction(apply(value, right)))
    return value


def _operand(tokens: list[str], nesting: int, deadline: float) -> Fraction:
    if not tokens:
        raise ValueError("The expression ends where a number should follow.")
    token = tokens.pop()
    if token in ("+", "-"):
        return _expression(tokens, 3, nesting + 1, deadline) * (-1 if token == "-" else 1)
    if token == "(":
        value = _expression(tokens, 1, nesting + 1, deadline)
        if not tokens:
            raise ValueError("A bracket is not closed.")
        if (closing := tokens.pop()) != ")":
            raise _unexpected(closing)
        return value
    if not (number := _NUMBER.fullmatch(token)):
        raise _unexpected(token)
    if abs(int(number[1] or 0)) > MAX_DIGITS:
        raise ValueError(_TOO_LARGE)
    return _bounded(Fraction(token))


def _unexpected(token: str) -> ValueError:
    return ValueError(f"Unexpected {quoted(token)}. Use only numbers such as 1234.5, + - * / // % ** and brackets.")


def _bounded(value: Fraction) -> Fraction:
    return value if max(abs(value.numerator), value.denominator) < _LARGEST else Fraction(_as_decimal(value))


def _as_decimal(value: Fraction) -> decimal.Decimal:
    return decimal.Decimal(value.numerator) / value.denominator


def _written(value: Fraction, *, exact: bool) -> str:
    """Format a number. It is rounded only after the decimal point, unless the digits before that are not known."""
    whole_digits = len(str(abs(int(value))))
    known = exact or whole_digits <= 2 * SHOWN_DIGITS
    with decimal.localcontext(prec=max(SHOWN_DIGITS, whole_digits + 6) if known else SHOWN_DIGITS):
        return format(_as_decimal(value).normalize(), "f" if known else "e")
