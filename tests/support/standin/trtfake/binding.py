"""What pybind11 does: a class has the release's names and no others, and arguments have their exact types."""

import functools
import operator
import weakref

from .faults import die
from .settings import RELEASE, SETTINGS, record

API, _LACKS = SETTINGS["api"], set(SETTINGS["lacks"])
PUBLIC = {}  # everything that the stand-in implements at the top of the module


def has(owner, name):
    if name in _LACKS or f"{owner}.{name}" in _LACKS:
        return False
    return API is None or name in API.get(owner, ())


class Bound:
    def __setattr__(self, name, value):
        ours = type(self).__module__.startswith(__package__)  # a user's subclass has a __dict__
        if ours and not name.startswith("_") and not hasattr(getattr(type(self), name, None), "__set__"):
            raise AttributeError(f"'tensorrt.tensorrt.{type(self).__name__}' object has no attribute '{name}'")
        object.__setattr__(self, name, value)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._destroyed = RELEASE < (8, 0)


class Setting:
    """An attribute that can be set. The stand-in itself reads it with an underscore in front."""

    def __init__(self, kind, default=None):
        self.kind, self.default = kind, default

    def __set_name__(self, owner, name):
        self.name = "_" + name
        setattr(owner, self.name, self.default)

    def __get__(self, instance, owner):
        return self if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        optional = value is None and issubclass(self.kind, Bound)
        setattr(instance, self.name, value if optional else convert(value, self.kind, self.name[1:]))


def convert(value, kind, where):
    try:
        if kind is int:
            return operator.index(value)
        if kind is bytes:
            return bytes(memoryview(value))
        if kind is list:
            return [operator.index(item) for item in value]
        if kind is bool and value in (True, False):
            return bool(value)
    except TypeError:
        pass
    if kind in (int, bytes, list) or not isinstance(value, kind):
        raise TypeError(f"{where}(): incompatible function arguments. Expected {kind.__name__}, got {value!r}")
    if not getattr(value, "_constructed", True):
        raise TypeError(f"tensorrt.{kind.__name__}.__init__() must be called when overriding __init__")
    return value


def checked(function):
    """Converts the arguments that are annotated; `list` is a list of integers, and `bytes` any buffer."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    kinds = function.__annotations__

    def accept(name, value):
        return convert(value, kinds[name], function.__name__) if name in kinds else value

    @functools.wraps(function)
    def call(*arguments, **keywords):
        leading = [accept(name, value) for name, value in zip(names, arguments)]
        return function(*leading, *arguments[len(names) :], **{k: accept(k, v) for k, v in keywords.items()})

    return call


def publish(cls):
    """Cuts a class down to the release's names. Those that are not modelled exist, and say so when they are used."""
    owner = cls.__name__
    for name, member in list(vars(cls).items()):
        if not name.startswith("_") and not has(owner, name):
            delattr(cls, name)
        elif hasattr(member, "__code__") and member.__annotations__:
            setattr(cls, name, checked(member))
    for name in (API or {}).get(owner, ()):
        if has(owner, name) and not hasattr(cls, name):
            stub = unmodelled(f"{owner}.{name}")
            setattr(cls, name, property(stub, stub) if name in API["__properties__"].get(owner, ()) else stub)
    PUBLIC[owner] = cls
    return cls


def unmodelled(name):
    def stub(*_):
        raise NotImplementedError(f"this release has {name}, but the stand-in does not model it")

    stub.unmodelled = True
    return stub


def override(instance, name):
    """The user's implementation of a callback, or None."""
    method = getattr(instance, name, None)
    return None if hasattr(method, "unmodelled") else method


def link(parent, kept_from=(8, 0)):
    """Returns a function that gives `parent`. Old bindings do not keep it alive, and using it afterwards crashes."""
    reference = (lambda: parent) if kept_from <= RELEASE else weakref.ref(parent)
    return functools.partial(_follow, reference, type(parent).__name__)


def _follow(reference, name):
    parent = reference()
    if parent is None or getattr(parent, "_destroyed", False):
        record("misuse", message=f"a {name} was used after it was freed")
        die("segfault")
    return parent


class Enum:
    """Like pybind11's: not an int, and equal to nothing but itself."""

    def __new__(cls, value):
        return next(member for member in cls._all.values() if member.value == int(value))

    def __index__(self):
        return self.value

    __int__ = __index__

    def __lt__(self, other):
        return self.value < int(other)

    def __le__(self, other):
        return self.value <= int(other)

    def __str__(self):
        return f"{type(self).__name__}.{self.name}"

    def __repr__(self):
        return f"<{self}: {self.value}>"


def enum(owner, names="", listed_as=None, **values):
    """`names` are numbered from 0, and "-" leaves a gap. `_all` has even those that the release lacks."""
    cls = type(owner, (Enum,), {"_all": {}, "__members__": {}})
    listed_as = listed_as or owner
    values.update((name, number) for number, name in enumerate(names.split()) if name != "-")
    for name in (API or {}).get(listed_as, ()):
        values.setdefault(name, max(values.values(), default=-1) + 1)
    for name, value in values.items():
        member = cls._all[name] = object.__new__(cls)
        member.name, member.value = name, value
        if has(listed_as, name):
            cls.__members__[name] = member
            setattr(cls, name, member)
    PUBLIC[owner] = cls
    return cls
