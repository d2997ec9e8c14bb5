"""Bytes to IR and back: circle, TFLite, their metadata, and the containers that they come in."""

from onert_cli.formats.conversion import convert
from onert_cli.formats.drafts import GraphDraft, write_drafts
from onert_cli.formats.metadata import ModelDescription, Normalization, read_description, relabel, rename_classes
from onert_cli.formats.output import check_output, default_output, output_format, save_model
from onert_cli.formats.reader import ModelFile, read_model
from onert_cli.formats.writer import check_writable, write_model

__all__ = [
    "GraphDraft",
    "ModelDescription",
    "ModelFile",
    "Normalization",
    "check_output",
    "check_writable",
    "convert",
    "default_output",
    "output_format",
    "read_description",
    "read_model",
    "relabel",
    "rename_classes",
    "save_model",
    "write_drafts",
    "write_model",
]
