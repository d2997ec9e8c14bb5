"""Bounds on what a file may ask for, well above real use. Past one, we refuse at once."""

from dataclasses import dataclass

from onert_cli.errors import DataError, ModelError, OnertTrainError


@dataclass(frozen=True)
class Limit:
    what: str
    most: int
    error: type[OnertTrainError] = ModelError

    def check(self, found: int, where: str) -> None:
        if found > self.most:
            raise self.error(f"{where}: {found:,} is past the limit of {self.most:,} {self.what}.")


TENSOR_ELEMENTS = Limit("elements in a tensor", 2**29)
TENSOR_RANK = Limit("axes in a tensor", 8)
WINDOW_SPAN = Limit("cells in a window's side, stride or dilation", 2**16)
WINDOW_CELLS = Limit("cells in a window", 2**18)
WINDOW_READS = Limit("values under all the windows of one operator", 2**31)
RESIZED_SIDE = Limit("cells in a side of a resized image", 2**16)
TENSORS = Limit("tensors in a model", 1_000_000)
OPERATORS = Limit("operators in a model, loops unrolled", 200_000)
PORTS = Limit("inputs or outputs of a subgraph", 10_000)
WHILE_TRIPS = Limit("trips of a WHILE loop", 10_000)
SEQUENCE_STEPS = Limit("time steps of a fused recurrent operator", 100_000)
NESTING = Limit("nested subgraphs", 8)
FOLDED_BYTES = Limit("bytes of constants computed at compile time", 2**31)
FOLDED_SOURCES = Limit("stored tensors behind one computed constant", 1_000)
UNPACKED_ZIP_BYTES = Limit("bytes unpacked from a zip archive", 2**31)
LABEL_FILE_BYTES = Limit("bytes in a model's label file", 2**24)
POST_PROCESS_BYTES = Limit("bytes of post-processing options", 2**11)
DETECTIONS = Limit("detections from one picture", 100_000)
PACKAGE_BYTES = Limit("bytes in an nnpackage folder", 2**32)
UNPACKED_ARRAY_BYTES = Limit("bytes in a compressed array of an .npz file", 2**35, DataError)
TABLE_LINE = Limit("characters in a line of a table", 2**25, DataError)
CLASS_NAME = Limit("characters in a class name", 500, DataError)
PICTURE_PIXELS = Limit("pixels in a picture", 2**27, DataError)
MASK_COLOURS = Limit("colours in a set of masks", 2**16, DataError)
ANNOTATION_BYTES = Limit("bytes in a file of annotations", 2**30, DataError)
BOXES_IN_A_PICTURE = Limit("boxes in a picture", 10_000, DataError)
BOX_CLASSES = Limit("classes of boxes", 10_000, DataError)
C_SOURCE_BYTES = Limit("bytes in a C source file", 2**30)
BUNDLE_DEPTH = Limit("bundles inside one another", 4)
VOCABULARY_BYTES = Limit("bytes in a tokenizer's file", 2**27, DataError)
SENTENCE_BYTES = Limit("bytes in a text file that is one sample", 2**22, DataError)
SHEET_BYTES = Limit("bytes in a workbook, unpacked", 2**31, DataError)
SOUND_SECONDS = Limit("seconds in a sound file", 86_400, DataError)
SOUND_CHANNELS = Limit("channels in a sound file", 64, DataError)
SOUND_RATE = Limit("samples a second in a sound file", 768_000, DataError)
RECORDING_BYTES = Limit("bytes in a JSON file of readings or labels", 2**27, DataError)
MANIFEST_BYTES = Limit("bytes in a wake word's manifest", 2**20, DataError)
WORD_SECONDS = Limit("seconds in a clip of a wake word, which should hold it once", 30, DataError)
LITERTLM_HEADER_BYTES = Limit("bytes in the header of a .litertlm file", 2**24)
TEMPLATE_BYTES = Limit("bytes in a chat template, or in the metadata or settings that hold it", 2**24, DataError)
CORPUS_BYTES = Limit("bytes in a file of text for a language model", 2**29, DataError)
EXPANSION = Limit("bytes decoded per byte of a file", 64)
