"""``config.data_path``, which was one folder before it became a list of them."""

from typing import Any

from brickutils import data
from brickutils._util.config import NOT_SET, Configuration, ConfigurationError


class DataPath(list[str]):
    """The list of folders. Where it is used as a string or a path, it is the first of them."""

    def __fspath__(self) -> str:
        if not self:
            raise ConfigurationError("The data path is not set. Set FUEL_DATA_PATH to a folder.")
        return self[0]

    def __str__(self) -> str:
        return self[0] if self else repr(self)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __add__(self, other: Any) -> Any:
        return self.__fspath__() + other if isinstance(other, str) else [*self, *other]

    def __radd__(self, other: Any) -> str | list[str]:
        return other + (self.__fspath__() if isinstance(other, str) else list(self))

    def __iadd__(self, other: Any) -> Any:
        return self + other

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(f"The data path has no attribute {name!r}.")
        return getattr(self.__fspath__(), name)


class _Settings(Configuration):
    """The data layer's settings, with the data path as a `DataPath`."""

    def __init__(self) -> None:
        vars(self).update(vars(data.config))

    def __getattr__(self, key: str) -> Any:
        setting = self._settings.get(key)
        if key == "default_seed" and setting and setting.assigned is setting.from_file is NOT_SET:
            # Natively it follows the general seed, which is that of Blocks.
            return 1
        value = getattr(data.config, key)
        return DataPath(value) if key == "data_path" else value


config = _Settings()
