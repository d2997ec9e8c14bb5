"""The model that the file was exported from, as Hugging Face runs it: fused attention and Adam, and no dropout."""

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from benchmarks.peers import Step
from benchmarks.peers.torch_peer import EPSILON
from benchmarks.workloads import LEARNING_RATE
from onert_cli.ir import Array

_NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def load(model: str, x_path: str, y_path: str) -> tuple[Array, Array]:
    return np.load(x_path)["input_ids"], np.load(y_path)


def make_step(model: str, batch: int, threads: int, variant: str) -> Step:
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    network = AutoModelForSequenceClassification.from_pretrained(_NAME, attn_implementation="sdpa").eval()
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, eps=EPSILON, fused=True)

    def step(x: Array, y: Array) -> float:
        ids = torch.from_numpy(x).long()
        optimizer.zero_grad()
        loss = network(input_ids=ids, attention_mask=torch.ones_like(ids), labels=torch.from_numpy(y).long()).loss
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
