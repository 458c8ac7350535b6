"""All metadata is in pyproject.toml. This only adds the script of `brickutils demo` to a wheel."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithDemo(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            folder = Path(self.build_lib, "brickutils", "examples")
            self.mkpath(str(folder))
            self.copy_file("examples/digits.py", str(folder))


setup(cmdclass={"build_py": BuildWithDemo})
