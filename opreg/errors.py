"""The errors and warnings that opreg raises."""

__all__ = ["ArgumentTypeError", "CardLimitError", "CardLimitWarning", "ContractError", "OpError", "OutOfMemoryError"]


class OpError(RuntimeError):
    """A call was refused, or its work failed. The op's name is added as the error leaves the op."""


class ContractError(OpError):
    """An op's definition or result breaks its contract: the fault of the op's author."""


class ArgumentTypeError(OpError, TypeError):
    """The arguments do not fit the op's signature. TT-NN raises `TypeError` for these."""


class OutOfMemoryError(OpError):
    """The card's DRAM or L1 has no room for a tensor."""


class CardLimitError(OpError):
    """The call has a well-defined answer, but TT-NN 0.71.2 refuses it."""


class CardLimitWarning(UserWarning):
    """A card would refuse or misread the call, which went on to its answer."""


def type_name(value: object) -> str:
    """What a message calls the type of `value`."""
    kind = type(value)
    module = kind.__module__.partition(".")[0]
    prefix = "" if module in ("builtins", "opreg") else f"{module}."
    return "None" if value is None else prefix + kind.__name__
