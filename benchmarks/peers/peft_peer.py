"""The model that the bundle was exported from, in float32, with PEFT's adapters of rank 8 on all its linear layers."""

import json
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.peers import Step
from benchmarks.workloads import LEARNING_RATE
from onert_cli.ir import Array

_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PADDING, _NO_LABEL = -1, -100


def load(model: str, x_path: str, y_path: str) -> tuple[Array, Array]:
    tokenizer, rows = AutoTokenizer.from_pretrained(_NAME), []
    for sample in map(json.loads, Path(x_path).read_text("utf-8").splitlines()):
        chat = [{"role": "user", "content": sample["prompt"]}]
        prompt = tokenizer.encode(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
        rows.append((prompt, [*tokenizer.encode(sample["completion"]), tokenizer.eos_token_id]))
    shape = len(rows), max(len(prompt) + len(answer) for prompt, answer in rows)
    ids, labels = np.full(shape, _PADDING), np.full(shape, _NO_LABEL)
    for row, (prompt, answer) in enumerate(rows):
        end = len(prompt) + len(answer)
        ids[row, :end], labels[row, len(prompt) : end] = prompt + answer, answer
    return ids, labels


def make_step(model: str, batch: int, threads: int, variant: str) -> Step:
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    frozen = AutoModelForCausalLM.from_pretrained(_NAME, dtype=torch.float32, attn_implementation="sdpa")
    network = get_peft_model(frozen, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    optimizer = torch.optim.Adam(
        [each for each in network.parameters() if each.requires_grad], LEARNING_RATE, fused=True
    )

    def step(x: Array, y: Array) -> float:
        # Padded only as far as the batch's longest sample.
        width = (x != _PADDING).sum(1).max()
        ids, labels = (torch.from_numpy(each[:, :width]).long() for each in (x, y))
        optimizer.zero_grad()
        loss = network(input_ids=ids.clamp(min=0), attention_mask=ids != _PADDING, labels=labels, use_cache=False).loss
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
