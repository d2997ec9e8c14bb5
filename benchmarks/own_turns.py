"""onert-train as a contestant: a whole `fit`, with its arguments as JSON, that pauses after each epoch."""

import json
import sys

import onert_cli
from benchmarks.turns import end_turn

if __name__ == "__main__":
    onert_cli.fit(**json.loads(sys.argv[1]), on_epoch=lambda epoch: not end_turn(epoch))
