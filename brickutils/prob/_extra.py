"""Imported first, so that a missing library gives an error that names the extra."""

from brickutils._util.optional import require

require("networkx", "prob")
require("pytensor_distributions", "prob")
