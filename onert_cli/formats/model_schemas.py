"""The two model formats. circle began as a copy of TFLite's schema, and they still share most of it."""

from onert_cli.formats.schema import load_schema

TFLITE = load_schema("tflite")
CIRCLE = load_schema("circle")

MODEL_SCHEMAS = {schema.name: schema for schema in (CIRCLE, TFLITE)}


def is_model(content: bytes) -> bool:
    """By its identifier alone."""
    return any(content[4:8] == schema.identifier for schema in MODEL_SCHEMAS.values())
