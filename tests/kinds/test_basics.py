import operator
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from toolhub.guards.compute.arithmetic import evaluate


def test_hello_greets(host):
    assert host.call("hello", name="世界") == "Hello, 世界!"


def test_an_operation_answers_the_number_alone(host):
    for operation, x, y, answer in [
        ("add", 0.1, 0.2, "0.3"),
        ("subtract", "2", -3, "5"),
        ("multiply", 10**20 + 1, 10, "1000000000000000000010"),
        ("divide", 7, 2, "3.5"),
        ("divide", 1, 3, "0.3333333333333333"),
    ]:
        assert host.call("calculate", operation=operation, x=x, y=y) == answer


def test_expressions_follow_the_usual_rules(host):
    for expression, answer in {
        "(2 + 3) * 4": "20",
        "-2 ** 2": "-4",
        "2 ^ 3 ^ 2 + 1": "513",
        "2 ** -1": "0.5",
        "1 / 3 * 3": "1",
        "7 // 2 + 7 % 2": "4",
        "9 ** 0.5": "3",
        "（6 × 7）÷ ２": "21",
        "1.5e3 - 007": "1493",
    }.items():
        assert host.call("calculate", expression=expression) == answer


def test_long_fractions_and_roots_are_rounded_and_show_no_false_digit(host):
    for expression, answer in {
        "250000 * (1 + 0.0425 / 12) ** 360": "892662.3681344985",
        "(1 + 1 / 1e9) ** 1e9": "2.718281827099904",
        "8 ** (1 / 3) // 1": "2",
        "2 ** 200.5": "2.272553576084361e+60",
        "2 ** 0.5 * 1e50": "1.414213562373095e+50",
        "1e20 ** 0.5": "10000000000",
    }.items():
        assert host.call("calculate", expression=expression) == answer


def test_what_cannot_be_calculated_is_a_tool_error(host):
    for expression, words in {
        "1 / 0": "Division by zero",
        "0 ** -1": "Division by zero",
        "9 ** 9 ** 9 ** 9": "digits",
        "1e999999999": "digits",
        "(-8) ** 0.5": "no real",
        "(" * 400 + "1" + ")" * 400: "nests",
        "1+" * 600: "longer",
        "__import__('os')": "Unexpected '__import__'",
        "1,000 + 1": "Unexpected ','",
        "2²": "Unexpected",
        "(1": "not closed",
    }.items():
        assert words in host.error("calculate", expression=expression)
    assert "Division by zero" in host.error("calculate", operation="divide", x=1, y=0)
    assert "Give either" in host.error("calculate", operation="add", x=1)


@given(st.text("0123456789.e+-*/%^() ", max_size=30))
def test_any_text_gives_a_number_or_a_tool_error(text):
    try:
        answer = evaluate(text)
    except ValueError as error:
        # Python's own messages do not end in a full stop.
        assert str(error).endswith(".")  # noqa: PT017
    else:
        assert Fraction(answer) is not None


def test_a_long_calculation_is_finished_off_the_event_loop(make_tenant, connect):
    host, roots = connect(make_tenant(tools=["basics/*"])), "+".join(["32^.2"] * 150)
    assert host.call("calculate", expression=roots) == "300"
    assert "Division by zero" in host.error("calculate", expression=f"{roots} + 1/0")


_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_trees = st.recursive(
    st.integers(-(10**12), 10**12).map(lambda n: (f"({n})", n)),
    lambda trees: st.builds(
        lambda a, symbol, b: (f"({a[0]}{symbol}{b[0]})", _OPERATORS[symbol](a[1], b[1])),
        trees,
        st.sampled_from(list(_OPERATORS)),
        trees,
    ),
    max_leaves=12,
)


@given(_trees)
def test_whole_numbers_agree_with_python(tree):
    assert evaluate(tree[0]) == str(tree[1])
