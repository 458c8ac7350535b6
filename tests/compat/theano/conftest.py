"""These tests import ``theano`` as a script does."""

import brickutils.compat

brickutils.compat.install()
