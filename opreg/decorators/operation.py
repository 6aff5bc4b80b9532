"""A registered op, and the path of every call to one."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from types import FrameType
from typing import Any, Protocol

from numpy import ndarray

from opreg.calls import PACKAGE, Call, frame_outside, thread
from opreg.config import CONFIG, in_force
from opreg.decorators import destinations, hints, registry, rules
from opreg.decorators.contract import all_pending, check_tensor_argument, mismatch, quick_check
from opreg.errors import ArgumentTypeError, ContractError, OpError, type_name
from opreg.launch import map_tensors, tensors_in
from opreg.launch.arguments import DELICATE, flat_copies, with_own_containers
from opreg.launch.bodies import Body, has_no_spec, home_of, run_apart
from opreg.launch.failures import drop_locals, failure_behind
from opreg.launch.kernels import like, slots_of
from opreg.launch.shortcuts import Shortcut, shortcut
from opreg.tensor import Tensor
from opreg.tensor.tensor import UnsettledTensor
from opreg.trees import Reach, leaves, register_leaf

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Proceed = Callable[[Args, Kwargs], Any]


class Observer(Protocol):
    """Wraps every op call, nested ones too, on the thread that makes it. `proceed` makes the call."""

    def __call__(self, operation: Operation, args: Args, kwargs: Kwargs, proceed: Proceed, /) -> Any: ...


observers: list[Observer] = []  # outermost first
annotators: list[Observer] = []  # those of them that only describe a call, and so see it while it is traced too
switched_observers: dict[str, Observer] = {}  # each runs while the setting of that name is on


def active_observers() -> list[Observer]:
    return [*observers, *(each for name, each in switched_observers.items() if getattr(in_force.settings, name))]


_QUEUE_KEYWORDS = frozenset({"queue_id", "cq_id"})
_TENSOR_METHODS = Tensor.is_sharded.__code__.co_filename
_new_tuple = tuple.__new__


@register_leaf
class Operation:
    """A function with a name in the registry and a contract. Making one registers it; the decorators do just that.

    Attributes:
        name: Such as `"ttnn.add"`.
        body: The function as it was written.
        contract: Its return annotation, as a `Form`.
        auto_launched: Whether the body runs on the worker.
        hook: What tells the caller of an auto-launched op which outputs there are.
        golden: An independent reference on host arrays.
        pure: Whether what a call does depends on its arguments alone, so that calls and devices may share work.
        writes: The parameters whose tensors it may change, or `None` if it does not say.
        spreads_cotangents: Whether its `vjp` takes the cotangents of several outputs one by one, and not as a list.
        origin: Where it was defined.
        aliases: Other keywords for its parameters, each with the parameter's name.
        overloads: The ops that take over a call, each by the type of argument that calls for it.
    """

    # What every call reads, which is quicker from a slot.
    __slots__ = (
        "__dict__", "__weakref__", "_shares_runs", "_shortcut", "_unusual_types", "_usual_type", "auto_launched", "name"
    )  # fmt: skip

    # TT-NN's ops have these. The two functions are what `ttnn.attach_golden_function` was given.
    is_cpp_operation = False
    preprocess_golden_function_inputs: Callable[..., Any] | None = None
    postprocess_golden_function_outputs: Callable[..., Any] | None = None

    spreads_cotangents = False

    def __init__(
        self,
        name: str,
        body: Callable[..., Any],
        *,
        auto_launched: bool = False,
        hook: Callable[..., Any] | None = None,
        golden: Callable[..., Any] | None = None,
        pure: bool = False,
        writes: str | Iterable[str] | None = None,
        vjp: Callable[..., Any] | None = None,
        is_listed: bool = True,
    ) -> None:
        if fault := rules.name_fault(name):
            raise ContractError(fault)
        for role, given in (("op", body), (rules.HOOK, hook), ("golden", golden)):
            if not callable(given) and (given is not None or role == "op"):
                raise ContractError(f"{name}: {role} must be a function, got {type_name(given)}")
        functools.update_wrapper(self, body, updated=())
        self.name = self.__name__ = self.python_fully_qualified_name = name
        self.body, self.auto_launched, self.hook, self.golden, self.pure = body, auto_launched, hook, golden, pure
        self.signature = inspect.signature(body)
        is_several = isinstance(writes, Iterable) and not isinstance(writes, str)
        self.writes: tuple[Any, ...] | None = None if writes is None else tuple(writes) if is_several else (writes,)
        self.aliases: dict[str, str] = {}
        self.overloads: dict[type, Operation] = {}
        self._shortcut: Shortcut | None = None  # for a call with two arguments and no keyword
        # These take a call off the fast path. An auto-launched call copies its arguments anyway.
        self._unusual_keywords = _QUEUE_KEYWORDS
        self._unusual_types = frozenset[type]() if auto_launched else DELICATE

        definer = _defining_frame(self)
        scope = {} if definer.f_code.co_name == "<module>" else definer.f_locals
        try:
            self.contract = self._read_contract(scope)
            self._set_vjp(vjp, scope)
            self.origin = registry.Origin.of(body, definer)
            if is_listed:
                registry.add(self, self.origin)
        except ContractError as error:
            raise ContractError(f"{name}: {error}") from None
        # TT-NN's random ops give every device the same draws. An unlisted op stands for a launch of the program's own.
        self._shares_runs = pure or (is_listed and self.origin.is_built_in)
        self._usual_type = Tensor if self.contract == rules.TENSOR else None
        self._returns_slots = self.contract.kind in ("tuple", "list", "variadic")
        self._passes_errors_on = pure and self.contract.is_static
        self._is_usual = quick_check(self.contract)
        self._call_shape = functools.lru_cache(maxsize=64)(self._bind) if auto_launched else self._bind

    def _read_contract(self, scope: Mapping[str, Any]) -> rules.Form:
        described = hints.describe(self.body, self.signature, scope)
        hook = None if self.hook is None else self._describe(self.hook, scope)
        faults = list(rules.faults(described, auto=self.auto_launched, hook=hook, writes=self.writes or ()))
        if faults or described.returns is None:
            raise ContractError("; ".join(faults))
        return described.returns

    def _describe(self, rule: Callable[..., Any], scope: Mapping[str, Any]) -> rules.Function:
        """A hook or a vjp, less the keywords that a `partial` has settled and that the op will never pass."""
        signature, settled = inspect.signature(rule), hints.settled_keywords(rule).difference(self.signature.parameters)
        parameters = [each for name, each in signature.parameters.items() if name not in settled]
        return hints.describe(rule, signature.replace(parameters=parameters), scope)

    def _set_vjp(self, vjp: Callable[..., Any] | None, scope: Mapping[str, Any]) -> None:
        if vjp is not None:
            if not callable(vjp):
                raise ContractError(f"vjp must be a function, got {type_name(vjp)}")
            op = hints.describe(self.body, self.signature.replace(return_annotation=Tensor), scope)
            op, rule = op._replace(returns=self.contract), self._describe(vjp, scope)
            if faults := list(rules.vjp_faults(op, rule)):
                raise ContractError("; ".join(faults))
            self.spreads_cotangents = rules.cotangent_forms(op, rule) != (self.contract,)
        self._vjp = vjp

    @property
    def vjp(self) -> Callable[..., Any] | None:
        """The rule of its gradient, or `None`. Assign one to give an op that lacks it a gradient."""
        if self.origin.is_built_in:
            import_module("opreg.gradients.rules")  # late-bound: the rules use ops of every family
        return self._vjp

    @vjp.setter
    def vjp(self, rule: Callable[..., Any] | None) -> None:
        _ = self.vjp  # or the built-in rules, once loaded, would replace it
        try:
            self._set_vjp(rule, sys._getframe(1).f_locals)
        except ContractError as error:
            raise ContractError(f"{self.name}: {error}") from None

    @property
    def is_experimental(self) -> bool:
        return self.name.startswith("ttnn.experimental.")

    @property
    def golden_function(self) -> Any:
        """The golden as `ttnn.get_golden_function` gives it, or `None`. Assign a function of PyTorch tensors to it."""
        return import_module("opreg.observe.goldens").golden_function_of(self)  # late-bound: it is built on the ops

    @golden_function.setter
    def golden_function(self, function: Callable[..., Any] | None) -> None:
        self.golden = import_module("opreg.observe.goldens").as_golden(self, function)

    def add_aliases(self, **aliases: str) -> None:
        """Let each keyword stand for the parameter that it names: `add_aliases(scalar="other")`."""
        for alias, name in aliases.items():
            if alias in self.signature.parameters or name not in self.signature.parameters:
                raise ContractError(f"{self.name}: an alias is a new name for a parameter, got {alias}={name!r}")
        self.aliases |= aliases
        self._unusual_keywords |= frozenset(aliases)

    def add_overload(self, kind: type, operation: Operation) -> None:
        """Hand to `operation` each call that has an argument of exactly the type `kind`."""
        self.overloads[kind] = operation
        self._unusual_types |= {kind}

    def _borrow_arrays(self) -> None:
        """Say that the body is done with a NumPy argument when it returns, so that a weight need not be copied."""
        self._unusual_types -= {ndarray}

    def _add_shortcut(self, rule: Callable[..., Any]) -> None:
        """Say that for two tensors and no keyword the body only launches the cached `rule(self, a.spec, b.spec)`."""
        self._shortcut = shortcut(self, rule)

    def received(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """A call's arguments as its kernel gets them, which is what the golden must get for a fair comparison."""
        return args, kwargs

    def unaliased(self, kwargs: Kwargs) -> Kwargs:
        renamed = {self.aliases.get(key, key): value for key, value in kwargs.items()}
        if len(renamed) < len(kwargs):
            raise ArgumentTypeError(f"two of the keywords {', '.join(kwargs)} are names for one parameter")
        return renamed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = thread.__dict__  # which is quicker to use than `thread` itself
        parent, frame = state["call"], sys._getframe(1)
        if (code := frame.f_code).co_filename.startswith(PACKAGE):
            code = (frame := _calling_frame(frame, parent)).f_code
        call = _new_tuple(Call, (self.name, code, frame.f_lasti, parent, self._shares_runs))
        is_observed, quick = observers or in_force.settings.is_observed, self._shortcut
        if quick and len(args) == 2 and not (kwargs or is_observed) and (result := quick(call, args[0], args[1])):
            return result
        outer_arguments = state["arguments"]
        try:
            state["call"], state["arguments"] = call, (args, kwargs, outer_arguments)
            if is_observed or (kwargs and not self._unusual_keywords.isdisjoint(kwargs)):
                return self._call_with_care(args, kwargs, parent)
            for value in (*args, *kwargs.values()) if kwargs else args:
                if type(value) in self._unusual_types:
                    return self._call_with_care(args, kwargs, parent)
            if self.auto_launched:
                return self._launch(args, kwargs)
            result = self.body(*args, **kwargs) if kwargs else self.body(*args)
            return result if type(result) is self._usual_type else self._checked(result)
        except Exception as error:
            blamed = self._blame(error, args, kwargs)
            if isinstance(blamed, OpError) or not CONFIG.synchronous:  # a debugger wants the locals
                drop_locals(error)
                args, kwargs, value = (), {}, None
            if blamed is error:
                raise
            raise blamed from error
        finally:
            state["call"], state["arguments"] = parent, outer_arguments
            blamed = None  # type: ignore[assignment]  # or the error and this frame would form a cycle

    def _call_with_care(self, args: Args, kwargs: Kwargs, parent: Call | None) -> Any:
        """A call that is observed, that uses an alias or an overload, or whose arguments must be copied."""
        if self.overloads:
            for kind in self.overloads.keys() & map(type, (*args, *kwargs.values())):
                thread.call = parent
                return self.overloads[kind](*args, **kwargs)
        if not self._unusual_keywords.isdisjoint(kwargs):
            kwargs = self.unaliased(kwargs)
            for keyword in _QUEUE_KEYWORDS.intersection(kwargs):  # TT-NN takes these on every op
                if kwargs[keyword] not in (None, 0, 1):
                    raise OpError(f"{keyword} must be 0 or 1, got {kwargs[keyword]!r}")
                if keyword not in self.signature.parameters:
                    del kwargs[keyword]
        if not (observers or in_force.settings.is_observed or self.auto_launched):
            given, named = flat_copies(args, self._unusual_types), flat_copies(kwargs.values(), self._unusual_types)
            if given is not None and named is not None:
                return self._checked(self.body(*given, **dict(zip(kwargs, named, strict=True))))
        return self.dispatch(active_observers(), *with_own_containers((args, kwargs)))

    def dispatch(self, through: Sequence[Observer], args: Args, kwargs: Kwargs) -> Any:
        """Make the call that `thread.call` describes, inside the observers `through`."""
        if through:
            return through[0](self, args, kwargs, functools.partial(self.dispatch, through[1:]))
        if self.auto_launched:
            return self._launch(args, kwargs)
        # An input that failed before it had a spec would stop the body. Let the results carry its error instead, unless
        # the call has a sound tensor to write to: then the body raises, so that the program knows it is not written.
        if (
            self._passes_errors_on
            and any(map(has_no_spec, leaves(UnsettledTensor, (*args, *kwargs.values()), Reach.CONTAINERS)))
            and all(map(has_no_spec, self.destinations(args, kwargs)))
        ):
            return self._launch(args, kwargs)
        return self._checked(self.body(*args, **kwargs))

    def destinations(self, args: Args, kwargs: Kwargs, *, surely: bool = False) -> list[Tensor]:
        """The tensors among a call's arguments that it may write to, or only those that it is surely meant to."""
        is_written = destinations.is_output if surely else destinations.may_write
        given = self.signature.bind(*args, **kwargs).arguments
        return tensors_in([value for name, value in given.items() if is_written(self, name)])

    def promise(self, args: Args, kwargs: Kwargs) -> Any:
        """The result of an auto-launched call, as it is known before the body runs."""
        more_args, more_kwargs, tensors = self._call_shape(len(args), tuple(kwargs))
        for key, name, form in tensors:
            value = args[key] if isinstance(key, int) else kwargs[key]
            if type(value) is not Tensor and type(value) is not UnsettledTensor:
                check_tensor_argument(name, form, value)
        if self.hook is None:
            return all_pending(self.contract)
        if more_args or more_kwargs:
            args, kwargs = args + more_args, kwargs | more_kwargs
        promised = self.hook(*args, **kwargs)
        return promised if self._is_usual(promised) else self._checked(promised, "hook")

    def _launch(self, args: Args, kwargs: Kwargs) -> Any:
        promised = self.promise(args, kwargs)
        device = home_of(args, kwargs)
        if device is not None:
            Body(self, device).launch(args, kwargs, promised if self._returns_slots else (promised,))
            return promised
        args, kwargs = map_tensors(_same, (args, kwargs))
        kept = [None if each is None else each._storage for each in slots_of(promised)]
        results = run_apart(lambda: self.run_body(args, kwargs), kept)
        return like(promised, results) if self._returns_slots else results[0]

    def run_body(self, args: Args, kwargs: Kwargs) -> Sequence[Tensor | None]:
        """The body's checked result, as a sequence of output slots."""
        result = self.body(*args, **kwargs)
        if not self._is_usual(result):
            self._checked(result)
        return result if self._returns_slots else (result,)

    def _checked(self, result: Any, source: str = "body") -> Any:
        if not self._is_usual(result) and (found := mismatch(self.contract, result)):
            raise ContractError(f"the {source} returned {found}; the op is annotated `-> {self.contract}`")
        return result

    def _bind(
        self, count: int, keywords: tuple[str, ...]
    ) -> tuple[Args, Kwargs, list[tuple[int | str, str, rules.Form]]]:
        """For calls of one shape: the defaults that the hook must be told, and the arguments that must hold tensors."""
        try:
            given = self.signature.bind(*range(count), **{keyword: keyword for keyword in keywords}).arguments
        except TypeError as error:
            raise ArgumentTypeError(f"{error}; the parameters are {', '.join(self.signature.parameters)}") from None
        parameters = self.signature.parameters.values()
        omitted = [each for each in parameters if each.name not in given and each.default is not each.empty]
        if self.hook is not None:
            own = inspect.signature(self.hook).parameters
            if all(each.name in own and own[each.name].default is each.default for each in omitted):
                omitted = []
        tensors = [
            (key, name, form)
            for name, key in given.items()
            if isinstance(key, int | str) and (form := self.parameter_form(name)) and form.is_slotted
        ]
        return (
            tuple(each.default for each in omitted if each.kind is each.POSITIONAL_ONLY),
            {each.name: each.default for each in omitted if each.kind is not each.POSITIONAL_ONLY},
            tensors,
        )

    def parameter_form(self, name: str) -> rules.Form | None:
        try:
            return hints.form_of(self.signature.parameters[name].annotation, hints.globals_of(self.body), {})
        except Exception:  # only the return annotation has to be readable at run time
            return None

    def _blame(self, error: Exception, args: Args, kwargs: Kwargs) -> Exception:
        """What to raise for `error`. Arguments are compared with annotations only now, so good calls pay nothing."""
        if failure_behind(error) is not None:
            return error
        if isinstance(error, AttributeError | TypeError) and not isinstance(error, OpError):
            error = self._argument_error(args, kwargs) or error
        elif isinstance(error, MemoryError) and not isinstance(error, OpError):
            error = OpError(f"the host is out of memory: {error}")
        if isinstance(error, OpError) and not str(error).startswith(f"{self.name}: "):
            error.args = (f"{self.name}: {error}",)
        return error

    def _argument_error(self, args: Args, kwargs: Kwargs) -> ArgumentTypeError | None:
        try:
            self._bind(len(args), tuple(kwargs))
        except ArgumentTypeError as error:
            return error
        for name, value in self.signature.bind(*args, **kwargs).arguments.items():
            form, parameter = self.parameter_form(name), self.signature.parameters[name]
            if (
                form
                and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                and mismatch(form, value)
            ):
                return ArgumentTypeError(
                    f"{name} must be {str(form).replace('Tensor', 'ttnn.Tensor', 1)}, got {type_name(value)}"
                )
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return registry.find, (self.name,)

    def __repr__(self) -> str:
        return f"<operation {self.name}>"


def _same(tensor: Tensor) -> Tensor:
    return tensor


def _calling_frame(frame: FrameType, parent: Call | None) -> FrameType:
    """The line to blame for a call made from inside opreg: the program's, unless another op's body made it."""
    return frame_outside(frame, PACKAGE if parent is None else _TENSOR_METHODS)


def _defining_frame(operation: Operation) -> FrameType:
    """The frame that is making `operation`, past the decorators and any subclass's `__init__`."""
    frame = sys._getframe(1)
    while frame.f_back is not None and (
        frame.f_globals.get("__package__") == __package__
        or (frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is operation)
    ):
        frame = frame.f_back
    return frame
