"""Small vocabularies, and models that give their tokens back or add up their meanings."""

import io
import string

import numpy as np
import sentencepiece

from tests.support.builder import ModelBuilder
from tests.support.samples import dense

LENGTH = 12
WORDS = ["<PAD>", "<START>", "<UNKNOWN>", "good", "bad", "film", "it's", "a", "very", "Good", "caf"]
WORD_LIST = "".join(f"{word} {index}\n" for index, word in enumerate(WORDS)).encode()
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "film", "##s", "café", "É", "好", "¿", "€", "##€"]
PIECES += [*string.punctuation, *"its", "##t"]
PIECE_LIST = "\n".join(PIECES).encode()
TOKENIZER_JSON = {
    "version": "1.0",
    "added_tokens": [],
    "normalizer": {"type": "Lowercase"},
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {piece: index for index, piece in enumerate(PIECES)},
    },
}
SENTENCES = [
    "Good film, it's a GOOD film!",
    "  bad\tfilms\n",
    "café CAFÉ É 好好 ¿good? film€ good\u00a0film",
    "very " * 20,
    "i" + "t" * 120 + " [SEP]",
]


def sentence_piece_model():
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a very good film", "it is a bad film", "good and bad films"]),
        model_writer=stored,
        vocab_size=24,
        hard_vocab_limit=False,
        control_symbols=["[CLS]", "[SEP]"],
        minloglevel=2,
    )
    return stored.getvalue()


def echo(*names, length=LENGTH):
    """Gives its inputs one after the other."""
    model = ModelBuilder()
    parts = [model.add("CAST", [model.input([1, length], "int32", name=name)], [1, length]) for name in names]
    return model.outputs(model.add("CONCATENATION", parts, [1, length * len(names)], "ConcatenationOptions", axis=1))


def critic():
    """Class 0 for 'bad' and 1 for 'good'."""
    model, meanings = ModelBuilder(), np.random.default_rng(0).normal(0, 0.01, (len(WORDS), 2))
    meanings[3:5] = [[0, 2], [2, 0]]
    ids = model.input([1, LENGTH], "int32")
    rows = model.add("GATHER", [model.constant(meanings), ids], [1, LENGTH, 2], "GatherOptions")
    logits = dense(
        model, model.add("SUM", [rows, model.constant([1])], [1, 2], "ReducerOptions"), np.eye(2), [0.1, 0.1]
    )
    return model.outputs(model.add("SOFTMAX", [logits], [1, 2], "SoftmaxOptions", beta=1.0))
