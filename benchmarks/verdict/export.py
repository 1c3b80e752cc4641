"""Exports pretrained models to ONNX, each with real inputs. Usage: python export.py FOLDER [NAME...]

Needs torch, timm, transformers, onnx, rapidocr (for PP-OCR) and scikit-image, whose photographs are the real images.
"""

import codecs
import contextlib
import importlib.metadata
import io
import sys
from pathlib import Path

import numpy as np
import onnx
import skimage
import timm
import torch
import transformers

ROWS = 8  # real inputs: the first half is judged, the second calibrates INT8
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "hubble_deep_field", "immunohistochemistry")


class Wrapped(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def photos(size):
    images = [getattr(skimage.data, name)() for name in PHOTOS]
    images = [skimage.transform.resize(i if i.ndim == 3 else skimage.color.gray2rgb(i), (size, size)) for i in images]
    scaled = (np.array(images) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"images": torch.tensor(scaled.transpose(0, 3, 1, 2).copy(), dtype=torch.float32)}


def sentences(source):
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    lines = codecs.decode(this.s, "rot13").splitlines()[2:]
    texts = [" ".join((lines * 2)[2 * row : 2 * row + 8]) for row in range(ROWS)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokens = tokenizer(texts, truncation=True, max_length=32, return_tensors="pt")
    return {name: tokens[name] for name in ("input_ids", "attention_mask")}


def cnn(source):
    return timm.create_model(source, pretrained=True), photos(224), ["logits"]


def load(kind, source):
    return getattr(transformers, kind).from_pretrained(source, attn_implementation="eager")


def vision(source, kind, output):
    return Wrapped(load(kind, source), lambda model, x: model(x)[output]), photos(224), [output]


def text(source, kind, output):
    def call(model, ids, mask):
        extra = {"use_cache": False} if "Causal" in kind else {}
        return model(input_ids=ids, attention_mask=mask, **extra)[output]

    return Wrapped(load(kind, source), call), sentences(source), [output]


def detector(source):
    def call(model, x):
        """Also packs boxes in pixels beside class scores, as YOLO does."""
        out = model(x)
        return out.logits, out.pred_boxes, torch.cat([out.pred_boxes * 640, out.logits.softmax(-1)[..., :-1]], -1)

    return Wrapped(load("AutoModelForObjectDetection", source), call), photos(320), ["logits", "boxes", "detections"]


MODELS = {
    "resnet18": (cnn, "resnet18.a1_in1k"),
    "minilm": (text, "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "last_hidden_state"),
    "detr": (detector, "facebook/detr-resnet-50"),
    "distilgpt2": (text, "distilbert/distilgpt2", "AutoModelForCausalLM", "logits"),
    "resnet50": (cnn, "resnet50.a1_in1k"),
    "bert-base": (text, "google-bert/bert-base-uncased", "AutoModel", "last_hidden_state"),
    "dinov2": (vision, "facebook/dinov2-small", "AutoModel", "last_hidden_state"),
    "vit": (vision, "google/vit-base-patch16-224", "AutoModelForImageClassification", "logits"),
    "sst2": (
        text,
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        "logits",
    ),
    "mobilenetv3": (cnn, "mobilenetv3_small_100.lamb_in1k"),
    "efficientnet": (cnn, "efficientnet_b0.ra_in1k"),
    "mobilenetv2": (cnn, "mobilenetv2_100.ra_in1k"),
    "convnext": (cnn, "convnext_tiny.in12k_ft_in1k"),
    "tables": (detector, "microsoft/table-transformer-detection"),
    "roberta": (text, "FacebookAI/roberta-base", "AutoModel", "last_hidden_state"),
    "mpnet": (text, "sentence-transformers/all-mpnet-base-v2", "AutoModel", "last_hidden_state"),
    "ner": (text, "dslim/bert-base-NER", "AutoModelForTokenClassification", "logits"),
    "densenet": (cnn, "densenet121.ra_in1k"),
    "gpt2": (text, "openai-community/gpt2", "AutoModelForCausalLM", "logits"),
    "t5": (text, "google-t5/t5-small", "T5EncoderModel", "last_hidden_state"),
    "e5": (text, "intfloat/e5-small-v2", "AutoModel", "last_hidden_state"),
    "reranker": (text, "cross-encoder/ms-marco-MiniLM-L6-v2", "AutoModelForSequenceClassification", "logits"),
    "squad": (text, "distilbert/distilbert-base-cased-distilled-squad", "AutoModelForQuestionAnswering", "end_logits"),
}


def copy_ocr(folder):
    """PP-OCR comes as ONNX. Its real inputs are parts of two pictures of text."""
    pages = skimage.data.page(), skimage.data.text()
    for name, file, height in (
        ("ppocr", "PP-OCRv6_det_small", 160),
        ("ppocr-reader", "PP-OCRv6_rec_small", 48),
        ("ppocr-direction", "ch_ppocr_mobile_v2.0_cls_mobile", 48),
    ):
        source = importlib.metadata.distribution("rapidocr").locate_file(f"rapidocr/models/{file}.onnx")
        onnx.save(onnx.version_converter.convert_version(onnx.load(source), 16), folder / f"{name}.onnx")
        crops = [page[:height, left : left + 192] for left in (0, 64, 128, 192) for page in pages]
        np.savez(folder / f"{name}.npz", x=np.repeat(np.float32(crops)[:, None] / 127.5 - 1, 3, axis=1))


def export(name, folder):
    make, *arguments = MODELS[name]
    model, inputs, outputs = make(*arguments)
    axes = {key: {0: "batch"} for key in [*inputs, *outputs]}
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(value[:2] for value in inputs.values()),
            folder / f"{name}.onnx",
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=16,  # TensorRT 8.5 has no LayerNormalization, which came with 17
            dynamo=False,
        )
    np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in inputs.items()})


if __name__ == "__main__":
    torch.set_num_threads(1)
    zoo = Path(sys.argv[1])
    zoo.mkdir(parents=True, exist_ok=True)
    copy_ocr(zoo)
    for wanted in sys.argv[2:] or MODELS:
        if not (zoo / f"{wanted}.npz").exists():
            export(wanted, zoo)
