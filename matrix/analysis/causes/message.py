"""An error without its wrapping, and the ONNX nodes that it names."""

import re
from collections.abc import Sequence

from matrix.analysis.causes.scan import Error
from matrix.analysis.layers.names import NodeFinder
from matrix.results.records import Node

LONGEST_MESSAGE = 500

# In order, from the outside in.
_WRAPPING = (
    (r"^onnxruntime:[^\]]*\] (?:\[[^\]]*\] )?|^what\(\): +|^\[Torch-TensorRT[^\]]*\] - ", ""),
    (r"^.*?Error Code \d+: (?:Internal Error|API Usage Error) \((.*?)\)?$", r"\1"),
    (r"^.*?Error Code \d+: ([\w ]+?) \((.*?)\)?$", r"\1: \2"),
    (r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", ""),
    (r"^(?:Error\[\d+\]|\d+): ", ""),
    (r"^.*? In function \w+: (?:\[\d+\] )?", ""),
    (r"^.*?In node -?\d+ (?:\(name: .*?, operator: \w*\)|(?:with name: .*? )?\(\w+\)): (?:[A-Z_]+: )?", ""),
    (r"^\S+\.(?:cpp|h)(?::\d+:| \(\d+\) -) |(?<=: )\[\w+\.(?:cpp|h):\d+: \w+\] ", ""),
    (r"^\(\w+\): [A-Z_]+: |^.*?/(?=\w+\.cpp:\d+: .*Assertion `)|(?<=\d: )\S+ .*: (?=Assertion `)", ""),
    (r"^Parameter check failed(?: at: \S+)?, condition: .*?\. (?=[A-Za-z])|(?<=^Serialization: )Serialization ", ""),
    (r"\s+In \S+ at \S+:\d+", ""),
    (r'^(?:Assertion failed: )?.* && "(.*)"$', r"\1"),
    (r"^Assertion failed: .*?(?<!:): (?=[A-Z])", ""),
    (r"^(?:Assertion failed: )?false$", "this operator is not supported"),
)

_PARSER_NAMES = (
    r"In node -?\d+ \(name: (.+?), operator: ",
    r"In node -?\d+ with name: (.+?) and operator",
    r'(?m)^(?:Node name: (.+)|name: "(.+)"(?=\nop_type))$',
    r"(?m)Invalid Node - (.+)$",
)
_LAYER_NAMES = (
    r"(\{ForeignNode\[.*?\]\})",
    r"implementation for node (.+?)(?: due to |\.?\s*$)",
    r"(?:of|for|but) layer:? (.+?) (?:obeys|is not|requires)",
    r"No supported formats for (.+?)\s*$",
    r"[Ll]ayer '(.+?)'",
    r"\bI[A-Z]\w+Layer (\S+): ",
    r"(?:node with name |node\. Name:|Node \()'?(.+?)[')]",
)
# Many messages start with the layer's name, or have it after another sentence.
_SUBJECT = r"(?:^|[.:] )(?=([^:]+?): )"
_LIKE_A_NODE = r"(?!.*\.(?:cpp|cc|h|py|so)\b)(?![A-Z_]+$)(?:\S*/\S+|[A-Za-z][\w.]*_\d+|\S+(?: \+ \S+)+)"


def unwrap(error: Error) -> str:
    text = " ".join([error.text, *error.more])
    for pattern, replacement in _WRAPPING:
        text = re.sub(pattern, replacement, text).strip()
    return text or error.text


def describe(error: Error, nearby: Sequence[Error], graph: Sequence[Node]) -> tuple[str, tuple[str, ...]]:
    """The message and its nodes. `nearby` are the errors around it, where the parser says which node it was reading."""
    text = unwrap(error)
    finder = NodeFinder(graph)
    report = "\n".join(line for each in nearby for line in (each.text, *each.more))
    if nodes := _parsed_nodes(report, finder):
        operator = re.search(r"While parsing node number \d+ \[(\w+)|operator: (\w+)", report)
        subject = f"{operator[1] or operator[2]} node" if operator else "Node"
        reason = text.removeprefix(f"Invalid Node - {nodes[0]}").strip().removeprefix(f"{nodes[0]}: ")
        text = f"{subject} {nodes[0]}: {reason or 'the parser found it invalid'}"
    else:
        nodes = _layer_nodes(text, finder)
    return text if len(text) <= LONGEST_MESSAGE else f"{text[: LONGEST_MESSAGE - 3]}...", tuple(dict.fromkeys(nodes))


def _parsed_nodes(report: str, finder: NodeFinder) -> list[str]:
    """The failing node comes first. Recent parsers go on to list the others that they do not support."""
    matches = sorted((found for pattern in _PARSER_NAMES for found in re.finditer(pattern, report)), key=re.Match.start)
    names = [name for found in matches if (name := found[found.lastindex or 0].strip())]
    if not finder.graph:
        return names
    known = [node for name in names for node in finder.in_name(name)]
    # A node's number is its place in the file, which need not be its place in the sorted graph; its output is certain.
    outputs = re.findall(r'While parsing node number \d+ \[\w+ -> "(.*?)"\]', report)
    producers = [finder.graph[finder.producer[name]].name for name in outputs if name in finder.producer]
    return list(filter(None, known or producers)) or names


def _layer_nodes(text: str, finder: NodeFinder) -> list[str]:
    layers = [found[1] for pattern in _LAYER_NAMES if (found := re.search(pattern, text))][:1]
    subjects = [name for name in re.findall(_SUBJECT, text) if finder.graph or re.fullmatch(_LIKE_A_NODE, name)]
    return [node for layer in layers or subjects for node in finder.in_name(layer)]
