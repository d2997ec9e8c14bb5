"""An embedding's gradient, added to the rows that were read. The table's other rows are never touched."""

from typing import cast

from onert_cli.backends.function import Tensors
from onert_cli.backends.train.layers.indexing import Lookup
from onert_cli.backends.train.reference import ReferenceFunction, Site


class LookupFunction(ReferenceFunction):
    @staticmethod
    def fits(site: Site) -> bool:
        return isinstance(site.layer, Lookup) and not site.inputs[site.layer.table_position].per_sample

    def _run_backward(self, tensors: Tensors) -> None:
        layer, dy = cast(Lookup, self.site.layer), tensors.output_gradients[0]
        if self.site.clamp is not None:
            self.site.clamp.mask(dy, tensors.outputs[0])
        layer.add_gradient(tensors.input_gradients[layer.table_position], tensors.inputs, dy)
