"""Seeing inside a model, in terms of paths: printing, drawing, probing and finding NaNs."""

from brickutils.debug.descriptors import hex_digest, position_independent_str, var_descriptor
from brickutils.debug.drawing import default_colorCodes, pydotprint, pydotprint_variables
from brickutils.debug.findings import Finding
from brickutils.debug.formulas import (
    DefaultPrinter,
    FunctionPrinter,
    IgnorePrinter,
    LeafPrinter,
    MemberPrinter,
    OperatorPrinter,
    PatternPrinter,
    PPrinter,
    PrinterState,
    pp,
    pprint,
)
from brickutils.debug.layers import LayerMonitoring
from brickutils.debug.nan_guard import NanGuard
from brickutils.debug.nonfinite import find_nonfinite
from brickutils.debug.printing import debugprint, min_informative_str
from brickutils.debug.probing import probe
from brickutils.debug.reporting import report
from brickutils.debug.summaries import summary
from brickutils.engine.printing import Print
from brickutils.training.finiteness import NonFiniteError

__all__ = [
    "DefaultPrinter",
    "Finding",
    "FunctionPrinter",
    "IgnorePrinter",
    "LayerMonitoring",
    "LeafPrinter",
    "MemberPrinter",
    "NanGuard",
    "NonFiniteError",
    "OperatorPrinter",
    "PPrinter",
    "PatternPrinter",
    "Print",
    "PrinterState",
    "debugprint",
    "default_colorCodes",
    "find_nonfinite",
    "hex_digest",
    "min_informative_str",
    "position_independent_str",
    "pp",
    "pprint",
    "probe",
    "pydotprint",
    "pydotprint_variables",
    "report",
    "summary",
    "var_descriptor",
]
