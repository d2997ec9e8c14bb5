"""Tiny language models in the forms that exporters give, with a token for each ASCII character."""

import json

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from litert_lm_builder import litertlm_builder
from litert_lm_builder.runtime.proto.llm_metadata_pb2 import LlmMetadata

from benchmarks.quality.language import Decoding
from tests.support.builder import ModelBuilder
from tests.support.encodings import encoded

VOCABULARY, WIDTH, HEADS, GROUP, DEPTH, ROOM, WINDOW = 128, 32, 2, 2, 8, 48, 5
START, END, USER, BOT = 1, 2, 3, 4
SPECIAL = {"<s>": START, "<|end|>": END, "<|user|>": USER, "<|bot|>": BOT}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ '<|bot|>' if m.role == 'assistant' else '<|user|>' }}"
    "{{ m.content.strip() }}<|end|>{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}<|bot|>{% endif %}"
)
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [
        dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        | {"id": index, "content": token, "special": True}
        for token, index in SPECIAL.items()
    ],
    "decoder": {"type": "Fuse"},
    "model": {
        "type": "BPE",
        "vocab": {chr(code): code for code in range(VOCABULARY) if code not in SPECIAL.values()} | SPECIAL,
        "merges": [],
    },
}
WORDS = ["a", "be", "sea", "deed", "elves", "fjords", "go", "hi"]
CHATS = [{"prompt": f"say {word}", "completion": f"{word}!"} for word in WORDS]


def spelt(text):
    return list(text.encode())


def prompt_of(text):
    return [START, USER, *spelt(text), END, 10, BOT]


def pairs_of(chats=CHATS):
    return [(prompt_of(each["prompt"]), [*spelt(each["completion"]), END]) for each in chats]


def litert_loss(path, chats=CHATS):
    return Decoding(path).loss(pairs_of(chats))


def _weights(name, *shape):
    return np.random.default_rng(spelt(name)).normal(0, 1 / np.sqrt(shape[-1]), shape)


TABLE = _weights("table", VOCABULARY, WIDTH) * 3


class Transformer(ModelBuilder):
    """The styles are `masked`, with a mask among its inputs; `sliding`, which makes its own and caps its scores;
    `embedded`, which takes embeddings and a mask of bools; and `plain` and `bidirectional`, which have no cache."""

    def __init__(self, style="masked", encoding="float32", file_format="tflite", rows=1):
        super().__init__(file_format)
        self.style, self.encoding, self.rows = style, encoding, rows
        self.transposing = {"adj_y" if file_format == "tflite" else "adjoint_rhs": True}
        if style in ("plain", "bidirectional"):
            self._signature("serving_default", ROOM)
            return
        self._signature("prefill_4", 4)
        self.start_subgraph()
        self._signature("decode", 1)
        first = {}
        for tensor in (each for graph in self.model.subgraphs for each in graph.tensors if each.buffer):
            tensor.buffer = first.setdefault(self.model.buffers[tensor.buffer].data.tobytes(), tensor.buffer)

    def shape(self, x):
        return list(self.graph.tensors[x].shape)

    def reshape(self, x, *shape):
        output = self.tensor(
            shape, "int32" if self.graph.tensors[x].type == self.schema.TensorType.INT32 else "float32"
        )
        self.operator("RESHAPE", [x, self.constant(np.int32(shape))], [output])
        return output

    def transpose(self, x, *order):
        return self.add("TRANSPOSE", [x, self.constant(order)], [self.shape(x)[axis] for axis in order])

    def both(self, opcode, a, b):
        b = b if isinstance(b, int) else self.constant(b)
        return self.add(opcode, [a, b], np.broadcast_shapes(self.shape(a), self.shape(b)), f"{opcode.title()}Options")

    def one(self, opcode, x):
        return self.add(opcode, [x], self.shape(x))

    def dense(self, x, name, width, values=None):
        values = _weights(name, width, self.shape(x)[-1]) if values is None else values
        inputs = [x, encoded(self, values, self.encoding), None]
        shape = [*self.shape(x)[:-1], width]
        return self.add("FULLY_CONNECTED", inputs, shape, "FullyConnectedOptions", name, keep_num_dims=True)

    def normalized(self, x, name):
        shape = [*self.shape(x)[:-1], 1]
        square = self.add("MEAN", [self.both("MUL", x, x), self.constant([2])], shape, "ReducerOptions", keep_dims=True)
        unit = self.both("MUL", x, self.one("RSQRT", self.both("ADD", square, 1e-6)))
        return self.both("MUL", unit, 1 + _weights(name, WIDTH))

    def capped(self, x, cap):
        return self.both("MUL", self.one("TANH", self.both("DIV", x, cap)), cap) if self.style == "sliding" else x

    def _input(self, name, shape, dtype="float32"):
        self.named_inputs[name] = self.input(shape, dtype, name=f"in_{name}")
        return self.named_inputs[name]

    def _signature(self, key, count):
        self.named_inputs, self.named_outputs, self.has_cache = {}, {}, key != "serving_default"
        if self.style == "embedded":
            x = self._input("embeddings", [1, count, WIDTH])
        else:
            tokens = self._input("tokens" if self.has_cache else "input_ids", [self.rows, count], "int32")
            x = self.add("GATHER", [self.constant(TABLE), tokens], [self.rows, count, WIDTH], "GatherOptions")
        self.position = (
            self._input("input_pos", [count], "int32") if self.has_cache else self.constant(np.arange(count))
        )
        place = self.reshape(self.add("CAST", [self.position], [count]), count, 1)
        x, mask = (
            self.both("ADD", x, self.one("SIN", self.both("MUL", place, _weights("waves", WIDTH)))),
            self._mask(place),
        )
        for layer in range(2):
            x = self.both("ADD", x, self._attention(self.normalized(x, f"n{layer}"), mask, layer))
            hidden = self.dense(self.normalized(x, f"m{layer}"), f"up{layer}", 2 * WIDTH)
            x = self.both(
                "ADD", x, self.dense(self.both("MUL", hidden, self.one("LOGISTIC", hidden)), f"down{layer}", WIDTH)
            )
        if not key.startswith("prefill"):
            self.named_outputs["logits"] = self.capped(
                self.dense(self.normalized(x, "n"), "head", VOCABULARY, TABLE), 9.0
            )
        self.outputs(*self.named_outputs.values())
        self.sign(key, self.named_inputs, self.named_outputs)

    def _mask(self, place):
        count = self.shape(place)[0]
        if self.style in ("masked", "embedded"):
            return self._input("mask", [1, 1, count, ROOM], "bool" if self.style == "embedded" else "float32")
        if not self.has_cache:
            return self.constant(np.triu(np.full((ROOM, ROOM), -1e9 * (self.style == "plain")), 1))
        ages = self.both("SUB", place, np.arange(ROOM, dtype=float))
        outside = self.both(
            "ADD", *(self.one("RELU", each) for each in (self.one("NEG", ages), self.both("SUB", ages, WINDOW - 1.0)))
        )
        return self.both("MUL", outside, -1e9)

    def _cached(self, new, name, axis):
        if not self.has_cache:
            return new
        shape = [ROOM if at == axis else length for at, length in enumerate(self.shape(new))]
        first, start = self.tensor([1], "int32"), self.tensor([4], "int32")
        self.operator("SLICE", [self.position, self.constant([0]), self.constant([1])], [first])
        parts = [first if at == axis else self.constant([0]) for at in range(4)]
        self.operator("CONCATENATION", parts, [start], "ConcatenationOptions")
        self.named_outputs[name] = self.add("DYNAMIC_UPDATE_SLICE", [self._input(name, shape), new, start], shape)
        return self.named_outputs[name]

    def _attention(self, x, mask, layer):
        rows, count, _ = self.shape(x)

        def heads(name, number, *order):
            return self.transpose(
                self.reshape(self.dense(x, f"{name}{layer}", number * DEPTH), rows, count, number, DEPTH), *order
            )

        q = self.reshape(heads("q", HEADS * GROUP, 0, 2, 1, 3), rows, HEADS, GROUP * count, DEPTH)
        k = self._cached(heads("k", HEADS, 0, 2, 1, 3), f"kv_cache_k_{layer}", 2)
        v = self._cached(heads("v", HEADS, 0, 2, 3, 1), f"kv_cache_v_{layer}", 3)
        grouped, apart = [rows, HEADS, GROUP * count, ROOM], [rows, HEADS * GROUP, count, ROOM]
        scores = self.add("BATCH_MATMUL", [q, k], grouped, "BatchMatMulOptions", **self.transposing)
        scores = self.reshape(self.capped(self.both("MUL", scores, DEPTH**-0.5), 2.0), *apart)
        if self.style == "embedded":
            scores = self.add("SELECT_V2", [mask, scores, self.constant(-1e30)], apart)
        else:
            scores = self.both("ADD", scores, mask)
        shares = self.reshape(self.add("SOFTMAX", [scores], apart, "SoftmaxOptions", beta=1.0), *grouped)
        mixed = self.add("BATCH_MATMUL", [shares, v], self.shape(q), "BatchMatMulOptions", **self.transposing)
        joined = self.transpose(self.reshape(mixed, rows, HEADS * GROUP, count, DEPTH), 0, 2, 1, 3)
        return self.dense(self.reshape(joined, rows, count, WIDTH), f"o{layer}", WIDTH)


def exported(folder, *arguments, template=TEMPLATE, **details):
    """The bare model, with the files that Hugging Face keeps beside it."""
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "<|end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    model = Transformer(*arguments, **details)
    return model.save(folder / f"model.{'tflite' if model.identifier == b'TFL3' else 'circle'}")


def embedder():
    model = ModelBuilder()
    tokens = model.input([1, 1], "int32")
    return model.outputs(model.add("GATHER", [model.constant(TABLE), tokens], [1, 1, WIDTH], "GatherOptions"))


def metadata(template=TEMPLATE, **more):
    stops = [{"token_str": ".<|end|>\n"}, {"token_ids": {"ids": [END]}}]
    return LlmMetadata(start_token={"token_str": "<s>"}, stop_tokens=stops, jinja_prompt_template=template, **more)


def bundled(folder, style="masked", encoding="float32", stated=None, has_embedder=True):
    """By LiteRT-LM's own builder, from parts in a folder of their own."""
    (parts := folder / "parts").mkdir(exist_ok=True)
    builder, kinds = litertlm_builder.LitertLmFileBuilder(), litertlm_builder.TfLiteModelType
    (parts / "metadata.pb").write_bytes((stated or metadata()).SerializeToString())
    builder.add_llm_metadata(str(parts / "metadata.pb"))
    builder.add_tflite_model(str(exported(parts, style, encoding)), kinds.PREFILL_DECODE)
    builder.add_hf_tokenizer(str(parts / "tokenizer.json"))
    if style == "embedded" and has_embedder:
        builder.add_tflite_model(str(embedder().save(parts / "embedder.tflite")), kinds.EMBEDDER)
    with (folder / "model.litertlm").open("wb") as stream:
        builder.build(stream)
    return folder / "model.litertlm"


def plain_loss(path, chats=CHATS):
    run, losses = Interpreter(str(path)).get_signature_runner(), []
    for prompt, answer in pairs_of(chats):
        tokens = np.zeros(run.get_input_details()["input_ids"]["shape"], np.int32)
        tokens[0, : len(prompt) + len(answer)] = prompt + answer
        rows = run(input_ids=tokens)["logits"][0, len(prompt) - 1 :].astype(float)
        losses += [np.logaddexp.reduce(row) - row[token] for row, token in zip(rows, answer, strict=False)]
    return np.mean(losses)


def save_lines(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path
