"""``brickutils cache``: what compiling has left on disk."""

from rich.filesize import decimal

from brickutils.engine._backends.registry import backend_named


def cache(clear: bool) -> None:
    for kind, found in backend_named("numba").caches().items():
        sizes = found.sizes()
        if clear:
            found.trim(0)
        held = f"{len(sizes):,} {kind} ({decimal(sum(sizes.values()))}) in {found.folder}"
        print(f"Deleted {held}" if clear else held)
