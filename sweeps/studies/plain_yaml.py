"""YAML that holds only what JSON could, and that cannot unfold into something huge."""

import re
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from mcm.errors import InputError
from sweeps.values import Quoted

MOST_VALUES = 200_000  # With aliases and merges written out
MOST_LEVELS = 50
_PLAIN = {
    f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float", "str", "seq", "map", "merge")
}
_TUPLE_OF_NUMBERS = re.compile(r"\(\s*[-+.\d][-+.\de]*\s*,[-+.\de,\s]*\)")


class _Constructor(SafeConstructor):
    def construct_text(self, node: ScalarNode) -> str:
        return Quoted(node.value) if node.style else node.value


_Constructor.add_constructor("tag:yaml.org,2002:str", _Constructor.construct_text)


def parse_yaml(text: str, source: str = "The text") -> Any:
    reader = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number
    reader.Constructor = _Constructor
    try:
        # Before anything is built, since building is what writes merges out.
        root = reader.compose(text)
        if root is not None:
            _Inspector(source).extent(root)
        return reader.load(text)
    except InputError:
        raise
    except RecursionError:
        raise _too_deep(source) from None
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or type(error).__name__
        raise InputError(
            f"{source}{where} is not valid YAML: {problem}. Check its indentation and brackets."
        ) from error


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} nests lists or mappings over {MOST_LEVELS} levels deep. Flatten them.")


class _Extent(NamedTuple):
    values: int
    levels: int


class _Inspector:
    def __init__(self, source: str) -> None:
        self._source = source
        self._known: dict[int, _Extent] = {}  # An alias leads to a node again.

    def extent(self, node: Node) -> _Extent:
        if id(node) in self._known:
            return self._known[id(node)]
        self._known[id(node)] = _Extent(MOST_VALUES, 0)  # So that a list which holds itself is too large
        inner = [self.extent(child) for child in self._checked_children(node)]
        extent = _Extent(
            1 + sum(child.values for child in inner), 1 + max((child.levels for child in inner), default=-1)
        )
        if extent.values > MOST_VALUES:
            raise InputError(f"{self._source} holds over {MOST_VALUES:,} values. Shorten its lists.")
        if extent.levels > MOST_LEVELS:
            raise _too_deep(self._source)
        self._known[id(node)] = extent
        return extent

    def _checked_children(self, node: Node) -> list[Node]:
        if str(node.tag) not in _PLAIN:
            kind = str(node.tag).rpartition(":")[2]
            raise self._error(
                node,
                f"holds a {kind}, but only numbers, text, lists and mappings are taken. "
                "Write a list in [ ], and text in quotes.",
            )
        if isinstance(node, ScalarNode):
            return []
        children = node.value
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
            if not all(isinstance(key, ScalarNode) for key, _ in node.value):
                raise self._error(node, "has a list or mapping as a key. Use a name or a number there.")
        is_in_brackets = isinstance(node, CollectionNode) and bool(node.flow_style)
        for child in children:
            if _is_meant_as_tuple(child, commas_divide=is_in_brackets):
                raise self._error(
                    child,
                    f"has {child.value!r:.40}, but YAML groups nothing by ( ). "
                    "Write a list in [ ], or text in quotes.",
                )
        return children

    def _error(self, node: Node, problem: str) -> InputError:
        return InputError(f"{self._source}, line {node.start_mark.line + 1} {problem}")


def _is_meant_as_tuple(node: Node, *, commas_divide: bool) -> bool:
    """YAML reads `(64, 32)` as text. Within brackets it even makes two texts of it, `(64` and `32)`."""
    if not isinstance(node, ScalarNode) or node.style:  # Quotes show that text is meant.
        return False
    if commas_divide:
        return node.value.count("(") > node.value.count(")")
    return _TUPLE_OF_NUMBERS.fullmatch(node.value) is not None
