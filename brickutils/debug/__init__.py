"""Seeing inside a model, in terms of paths: printing, drawing, probing and finding NaNs."""

from brickutils.debug import _notebook  # noqa: F401 (it registers the displays)
from brickutils.debug._diagnosis.examination import diagnose
from brickutils.debug._diagnosis.extension import Diagnosis
from brickutils.debug._drawing.graphviz import default_colorCodes, pydotprint, pydotprint_variables
from brickutils.debug._findings import Finding
from brickutils.debug._layers import LayerMonitoring
from brickutils.debug._nonfinite.nan_guard import NanGuard
from brickutils.debug._nonfinite.search import find_nonfinite
from brickutils.debug._probing import probe
from brickutils.debug._report.page import report
from brickutils.debug._text.descriptors import position_independent_str, var_descriptor
from brickutils.debug._text.formulas import (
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
from brickutils.debug._text.printing import debugprint, min_informative_str
from brickutils.debug._text.summaries import summary
from brickutils.engine._descriptions import hex_digest
from brickutils.engine._ops.printing import Print
from brickutils.training._loop.finiteness import NonFiniteError

__all__ = [
    "DefaultPrinter", "Diagnosis", "Finding", "FunctionPrinter", "IgnorePrinter", "LayerMonitoring",
    "LeafPrinter", "MemberPrinter", "NanGuard", "NonFiniteError", "OperatorPrinter", "PPrinter",
    "PatternPrinter", "Print", "PrinterState", "debugprint", "default_colorCodes", "diagnose",
    "find_nonfinite", "hex_digest", "min_informative_str", "position_independent_str", "pp",
    "pprint", "probe", "pydotprint", "pydotprint_variables", "report", "summary", "var_descriptor",
]  # fmt: skip
