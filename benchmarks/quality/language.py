"""The language job: SmolLM2 learns to describe restaurants, and LiteRT decodes the written file token by token."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.processes import Process
from benchmarks.quality.places import Missing, locate

LANGUAGE_HEADINGS = ("Job", "Before", "After", "Fall", "Target", "Printed", "Seconds", "Peak MB")
# The file, and how far its loss should fall.
LANGUAGE_JOBS = {"restaurants-int8": ("model.litertlm", 0.65), "restaurants-int4": ("model_int4.tflite", 0.80)}
_TRAINED, _SCORED = 400, 40
# LiteRT-LM sends the start token before a template that begins with it.
_CHAT = (
    "<|im_start|><|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)


class Decoding:
    """As an application calls the `decode` signature. `embed` gives a token's inputs, if those are not the token."""

    def __init__(self, path: Path, embed=None) -> None:
        self._decode = Interpreter(str(path), num_threads=2).get_signature_runner("decode")
        self._inputs = self._decode.get_input_details()
        self._embed = embed or (lambda token: {"tokens": np.int32([[token]])})

    def logits(self, tokens: Sequence[int]) -> Iterator[np.ndarray]:
        """After each of the tokens, to which more may be added meanwhile."""
        state = {name: np.zeros(each["shape"], each["dtype"]) for name, each in self._inputs.items()}
        for position, token in enumerate(tokens):
            state |= self._embed(token) | {"input_pos": np.int32([position])}
            if (mask := state.get("mask")) is not None:
                is_seen = np.arange(mask.size).reshape(mask.shape) <= position
                state["mask"] = is_seen if mask.dtype == bool else np.where(is_seen, 0, -1e30).astype(np.float32)
            outputs = self._decode(**state)
            yield outputs.pop("logits").ravel().astype(np.float64)
            state |= outputs

    def loss(self, samples: Sequence[tuple[Sequence[int], Sequence[int]]]) -> float:
        """The mean over the tokens of the answers, from pairs of a prompt and an answer."""
        losses = []
        for prompt, answer in samples:
            rows = list(self.logits([*prompt, *answer[:-1]]))[len(prompt) - 1 :]
            losses += [np.logaddexp.reduce(row) - row[token] for row, token in zip(rows, answer, strict=True)]
        return float(np.mean(losses))


def _bare(model: Path, scratch: Path) -> Path:
    if model.suffix != ".litertlm":
        return model
    from litert_lm_builder import litertlm_peek

    with (scratch / "listing").open("w") as listing:
        litertlm_peek.peek_litertlm_file(str(model), str(folder := scratch / model.stem), listing)
    return next(folder.glob("*.tflite"))


def language_row(name: str, command: Sequence[str], flags: Sequence[str]) -> list[str]:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise Missing("The language job needs the text extra.") from error
    (file, target), data = LANGUAGE_JOBS[name], locate("tasks/restaurants")
    model = locate(f"large/smollm2/{file}")
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json"))).compile()
    lines = {part: (data / f"{part}.jsonl").read_bytes().splitlines(keepends=True) for part in ("train", "test")}
    samples = [
        [list(tokenizer.encode(text).ids) for text in (_CHAT.format(each["prompt"]), each["completion"] + "<|im_end|>")]
        for each in map(json.loads, lines["test"][:_SCORED])
    ]
    with tempfile.TemporaryDirectory() as folder:
        training, test, output = (
            Path(folder, each) for each in ("train.jsonl", "test.jsonl", f"trained{model.suffix}")
        )
        training.write_bytes(b"".join(lines["train"][:_TRAINED]))
        test.write_bytes(b"".join(lines["test"][:_SCORED]))
        shared = ["--tokenizer", model.with_name("model.litertlm"), "-q"]
        fit = Process([*command, "fit", model, "--data", training, "--epochs=1", "-o", output, *shared, *flags], 2)
        peak_mb, seconds = fit.finish()[1], time.time() - fit.started
        scoring = [*command, "evaluate", output, "--data", test, *shared]
        printed = json.loads(subprocess.run([*scoring, "--json"], capture_output=True, check=True).stdout)["loss"]
        before, after = (Decoding(_bare(each, Path(folder))).loss(samples) for each in (model, output))
    losses = (f"{each:.3f}" for each in (before, after, before - after, target, printed))
    return [name, *losses, f"{seconds:.0f}", f"{peak_mb:.0f}"]
