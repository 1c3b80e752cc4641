"""Operators and opsets that a release does not know.

TensorRT's are from its parser's sources (7.0 to 10.1) and change log (to 10.15); TensorRT-RTX's are from 1.6 and 1.7.
"""

from collections.abc import Iterator

from onnx import defs

from matrix.model.graph import opset_of
from matrix.model.lint.releases import ALL, EVERY, NONE, Releases, Version
from matrix.model.lint.rules import Hit, Subject, rule

INTEGER_OPERATORS = frozenset({"ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"})
_ADDED: dict[Version, str] = {
    (7, 1): "If",
    (7, 2): "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool ReverseSequence",
    (8, 0): "NonMaxSuppression",
    (8, 2): "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign",
    (8, 4): "HardSwish Shrink Xor",
    (8, 5): "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu",
    (8, 6): "GroupNormalization IsInf LayerNormalization TRT_FP8DequantizeLinear TRT_FP8QuantizeLinear",
    (9, 1): "CastLike",
    (9, 2): "Hardmax",
    (10, 0): "Gelu Mish TRT_INT4DequantizeLinear TRT_INT4QuantizeLinear",
    (10, 1): "DeformConv",
    (10, 4): "BlackmanWindow HammingWindow HannWindow",
    (10, 5): "STFT",
    (10, 14): "Attention",
    (10, 15): "RMSNormalization RotaryEmbedding TensorScatter",
}
_SINCE = {op: version for version, ops in _ADDED.items() for op in ops.split()}
_NOT_ON_RTX = {"DeformConv", "NonMaxSuppression", "NonZero", "RoiAlign"}
_NOWHERE = {
    "AffineGrid", "Bernoulli", "BitCast", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor",
    "CenterCropPad", "Col2Im", "Compress", "ConcatFromSequence", "CumProd", "DFT", "DequantizePacked", "Det", "Expm1",
    "GeGLU", "GroupedMatMul", "ImageDecoder", "Log1p", "LogCumSumExp", "MaxRoiPool", "MaxUnpool", "MelWeightMatrix",
    "Multinomial", "NegativeLogLikelihoodLoss", "Optional", "OptionalGetElement", "OptionalHasElement", "Pack",
    "RegexFullMatch", "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert",
    "SequenceLength", "SequenceMap", "SoftmaxCrossEntropyLoss", "SplitToSequence", "StringConcat", "StringNormalizer",
    "StringSplit", "SwiGLU", "TfIdfVectorizer", "Unique", "Unpack",
}  # fmt: skip
_OLD_NAMES = {"ImageScaler", "ParametricSoftplus", "ScaledTanh"}  # gone from ONNX, but not from the parser
# The newest opset that the releases before each are known to take. 10.2 to 10.14 get the benefit of the doubt.
_NEWEST_OPSET = (
    (11, Releases((7, 2))),
    (13, Releases((8, 4))),
    (17, Releases((9, 0))),
    (19, Releases((10, 0))),
    (20, Releases((10, 2))),
    (24, Releases((10, 16))),
    (27, EVERY),
)


@rule("unsupported-operator")
def unsupported_operators(subject: Subject) -> Iterator[Hit]:
    functions = {function.name for function in subject.graph.model.functions}
    for op, nodes in subject.ops.items():
        plugin = "Give its library under plugins, or export the model without it."
        if op in functions:
            problem = f"{op} is a local function, which the parser does not expand."
            yield Hit(nodes, problem, "Inline it with onnx.inliner.", Releases((9, 0)))
        elif op in _SINCE:
            releases = Releases(_SINCE[op], ALL if op in _NOT_ON_RTX else NONE)
            yield Hit(nodes, f"{op} is not supported.", "Export the model without it, or change release.", releases)
        elif op in _NOWHERE:
            yield Hit(nodes, f"{op} is not supported.", "Export the model without it, or write a plugin.", EVERY)
        elif op.endswith("_TRT"):
            yield Hit(nodes, f"{op} is a plugin that comes with TensorRT alone.", plugin, Releases(rtx=ALL))
        elif not (defs.has(op) or op in _OLD_NAMES or op.startswith("TRT_")):
            yield Hit(nodes, f"{op} is no ONNX operator, so it needs a plugin.", plugin, EVERY)


@rule("opset-too-new")
def opset_too_new(subject: Subject) -> Iterator[Hit]:
    """The parser takes any number. What matters is whether the model's own operators have changed since."""
    opset = opset_of(subject.graph.model) or 0
    unknown = opset > defs.onnx_opset_version()
    since = {
        op: opset if unknown else defs.get_schema(op, opset).since_version for op in subject.ops if defs.has(op, opset)
    }
    newest = max(since.values(), default=0)
    if passed := [(limit, releases) for limit, releases in _NEWEST_OPSET if limit < newest]:
        limit, releases = passed[-1]
        changed = sorted(op for op, version in since.items() if version > limit)
        yield Hit(
            [node for op in changed for node in subject.ops[op]],
            f"Opset {opset} is too new: {', '.join(changed[:5])}{' and others' * (len(changed) > 5)} may have changed "
            f"since opset {limit}, and be refused or misread.",
            "Export the model with an older opset.",
            releases,
        )
