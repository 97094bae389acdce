"""YAML that holds only what JSON could, and that cannot unfold into something huge."""

from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from mcm.errors import InputError

MOST_VALUES = 200_000  # With aliases and merges written out
_PLAIN = {
    f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float", "str", "seq", "map", "merge")
}


def parse_yaml(text: str, source: str = "The text") -> Any:
    reader = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number
    try:
        # Before anything is built, since building is what writes merges out.
        if (root := reader.compose(text)) is not None and _size(root, {}, source) > MOST_VALUES:
            raise InputError(f"{source} holds over {MOST_VALUES:,} values. Shorten its lists.")
        return reader.load(text)
    except InputError:
        raise
    except (YAMLError, RecursionError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or type(error).__name__
        raise InputError(
            f"{source}{where} is not valid YAML: {problem}. Check its indentation and brackets."
        ) from error


def _size(node: Node, known: dict[int, int], source: str) -> int:
    if id(node) not in known:
        if str(node.tag) not in _PLAIN:
            raise InputError(
                f"{source}, line {node.start_mark.line + 1} holds a {str(node.tag).rpartition(':')[2]}, but "
                "only numbers, text, lists and mappings are taken. Write a list in [ ], and text in quotes."
            )
        known[id(node)] = MOST_VALUES  # So that a list which holds itself is too large
        pairs = (
            node.value
            if isinstance(node, MappingNode)
            else ()
            if isinstance(node, ScalarNode)
            else [node.value]
        )
        known[id(node)] = 1 + sum(_size(child, known, source) for pair in pairs for child in pair)
    return known[id(node)]
