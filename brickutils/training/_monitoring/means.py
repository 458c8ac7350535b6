"""Aggregating a channel so that its value does not depend on how the batches divide."""

import pytensor.tensor as pt

from brickutils.engine._dtypes import float_dtype
from brickutils.engine._traversal import clone_with
from brickutils.engine._variables import shared_floatx
from brickutils.graph._means import Means, with_moments
from brickutils.training.aggregation import AggregationScheme, Aggregator, Mean


class MeanOfExamples(AggregationScheme):
    """What the means in ``variable`` would be, if all examples came in one batch.

    A quotient by a size, or by a sum such as a mask's, counts in proportion to that. What is
    computed from means, such as a root, is computed at the end. Anything else, such as a sum or a
    gradient's norm, is averaged over the batches.
    """

    def get_aggregator(self) -> Aggregator:
        resets, updates, readouts = [], [], {}
        variable = with_moments(self.variable)
        for term, weight in Means(variable).terms().items():
            value, share, units = term, 1.0, []
            if weight is not None and weight.ndim:
                share, value = weight, pt.switch(pt.eq(weight, 0), 0, weight * term)
            elif weight is not None:
                # In units of the first batch, so that equal batches are not rounded by a weight.
                unit, weight = shared_floatx(0, "unit", dtype="float64"), weight.astype("float64")
                units = [(unit, pt.switch(pt.eq(unit, 0), weight, unit))]
                share = pt.switch(pt.eq(weight, 0), 0, weight / units[0][1])
                value = pt.switch(pt.eq(weight, 0), 0, share * term)
            own = Mean(value, share).get_aggregator()
            resets += [*own.initialization_updates, *((x, x.zeros_like()) for x, _ in units)]
            updates += [*own.accumulation_updates, *units]
            readout = own.readout_variable
            if weight is not None and weight.ndim:
                # A class that never came has the value that the channel gives it in any batch.
                plain = Mean(term, 1.0).get_aggregator()
                resets += plain.initialization_updates
                updates += plain.accumulation_updates
                readout = pt.switch(pt.isnan(readout), plain.readout_variable, readout)
            readouts[term] = pt.cast(readout, float_dtype(term))
        return Aggregator(self, resets, updates, *clone_with([variable], readouts))
