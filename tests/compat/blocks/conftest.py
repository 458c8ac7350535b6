import brickutils.compat

brickutils.compat.install()
