"""Follow docs/tutorial.md word for word, in a folder that holds a clone named brickutils.

A `python` block is a file, and a `diff` block changes one; the first line of each names it. An `sh`
block is typed into the shell. A `text` block is what the commands before it print, and `^C` in it
is a key to press.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n", re.S | re.M)
# Times, the last digits of a result, and where an interruption falls differ between machines.
UNSTABLE = re.compile(r"\d+\.\d+(?:e[+-]\d+)?|(?<=[Ee]poch )\d+")
PERCENT = re.compile(r"([\d.]+)% wrong")
# Where the page says that its files are.
FOLDER = "/home/you/lesson"


class Shell:
    """Runs commands as a terminal does, each with the folder and the variables of the last."""

    def __init__(self):
        self.variables = dict(os.environ)
        self.folder = Path.cwd()

    def type(self, commands, interrupt_at=None):
        print(commands, end="", flush=True)
        with tempfile.NamedTemporaryFile() as kept:
            process = subprocess.Popen(
                ["bash", "-ec", f'{commands}env -0 > "$0"', kept.name],
                cwd=self.folder,
                env=self.variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            )
            printed = ""
            for line in process.stdout:
                printed += line
                if interrupt_at and line.startswith(interrupt_at):
                    os.killpg(process.pid, signal.SIGINT)
            if process.wait():
                sys.exit(f"That failed:\n{printed}")
            entries = os.fsdecode(kept.read()).split("\0")[:-1]
        self.variables = dict(entry.split("=", 1) for entry in entries)
        self.folder = Path(self.variables["PWD"])
        return printed.replace(str(self.folder.resolve()), FOLDER)


def change(file, diff):
    lines, text = diff.splitlines(keepends=True), file.read_text()
    old, new = ("".join(x[1:] for x in lines if x[0] != left_out) for left_out in "+-")
    if text.count(old) != 1:
        sys.exit(f"{file.name} does not have these lines once:\n{old}")
    file.write_text(text.replace(old, new))


def compare(shown, printed):
    def stable(line):
        return " ".join(UNSTABLE.sub("#", line).split()) + "\n"

    lines = shown.replace("^C", "").splitlines()
    pattern = "".join(r"(?:.*\n)*" if x == "..." else re.escape(stable(x)) for x in lines)
    if not re.fullmatch(pattern, "".join(map(stable, printed.splitlines()))):
        sys.exit(f"The tutorial shows:\n{shown}\nIt printed:\n{printed}")
    for said, found in zip(PERCENT.findall(shown), PERCENT.findall(printed), strict=True):
        if abs(float(said) - float(found)) > 1.5:
            sys.exit(f"The tutorial shows {said}% wrong. It printed:\n{printed}")


def follow(page):
    shell, blocks, transcript = Shell(), BLOCK.findall(page), ""
    for (kind, body), (next_kind, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        title, _, rest = body.partition("\n")
        file = shell.folder / title.removeprefix("# ")
        if kind == "python":
            file.write_text(body)
        elif kind == "diff":
            change(file, rest)
        elif kind == "sh":
            # The key is pressed once the line before it has come, as far as its colon.
            before = re.search(r"^(.*?:).*\n\^C", shown, re.M) if next_kind == "text" else None
            transcript += (printed := shell.type(body, before and before[1]))
            if next_kind == "text":
                compare(shown, printed)
    if transcript.count("Diagnosis:") != page.count("Diagnosis:"):
        sys.exit(f"The lines that the tutorial leaves out have a finding:\n{transcript}")
    if len(errors := set(PERCENT.findall(transcript))) != 1:
        sys.exit(f"The model and its ONNX file must have one error rate; they have {errors}.")


if __name__ == "__main__":
    follow(Path("brickutils/docs/tutorial.md").read_text("utf-8"))
