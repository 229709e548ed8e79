"""JSON of any shape, for tests that nothing may crash."""

from hypothesis import strategies as st

from respkit.protocol import grammar

KEYS = ["type", "item", "part", "delta", "text", "arguments", "output_index", "item_id", "response", "output"]
KEYS += ["id", "call_id", "content", "summary", "usage", "status", "error"]
WORDS = [*grammar.DELTAS, *grammar.FINALS, *grammar.TERMINAL, *grammar.PARTS, *grammar.PART_ADDED, *grammar.ID_PREFIXES]
anything = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "x", grammar.ADDED, grammar.DONE, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=6),
)


def mutate(value, steps, new):
    if not steps or not isinstance(value, dict | list) or not value:
        return new
    key = list(value if isinstance(value, dict) else range(len(value)))[steps[0] % len(value)]
    value[key] = mutate(value[key], steps[1:], new)
    return value
