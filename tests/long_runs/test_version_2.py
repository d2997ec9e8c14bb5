import shutil

import pytest

import onert_cli
from tests.long_runs.version_1 import MODEL, X, Y
from tests.long_runs.version_2 import CHECKPOINT, OPTIONS


def test_a_version_2_checkpoint_resumes_with_its_recipe_and_no_new_search(tmp_path, monkeypatch):
    monkeypatch.delattr("onert_cli.training.run.choose_recipe")
    # Each of 300 epochs would wait for the disk.
    monkeypatch.setattr("os.fsync", lambda _: None)
    checkpoint = shutil.copy(CHECKPOINT, tmp_path)
    result = onert_cli.fit(MODEL, X, Y, tmp_path / "out", checkpoint=checkpoint, resume=True, **OPTIONS)
    assert (result["settings"]["lr"], len(result["history"]), result["search"]["trials"]) == (0.1, 300, 7)
    # Those of the run that was never stopped.
    losses = [result["history"][epoch]["loss"] for epoch in (2, -1)]
    assert losses == pytest.approx([0.8254, 0.00019], abs=5e-5)
