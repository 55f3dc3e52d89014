"""Failures that a user can act on."""


class StartupError(Exception):
    """The engine cannot start. `reason` is a PascalCase word that the operator shows in the status."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    @classmethod
    def missing(cls, error: ModuleNotFoundError) -> "StartupError":
        return cls("MissingDependency", f"{error}; install Clearance with its `runtime` extra")

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class RequestError(ValueError):
    """A request that cannot be served as it stands. `param` names the field."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class Overloaded(RequestError):
    """A request that could be served later."""
