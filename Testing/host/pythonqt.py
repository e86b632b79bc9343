"""PyQt5 objects behind PythonQt's rules.

A property is an attribute and hides its getter. Signals connect by their C++ signature. An
unknown name raises, whether it is read or set. A callback gets as many of the signal's arguments
as it takes. A class of CTK or Slicer has only what its stand-in declares.
"""

import inspect
import sys

from PyQt5 import QtCore, sip


class Signal:
    """A stand-in's signal, with its C++ parameter types."""

    def __init__(self, types=""):
        self.types = types

    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner):
        if instance is None:
            return self
        return instance.__dict__.setdefault(f"_{self.name}", BoundSignal(instance))


class BoundSignal:
    def __init__(self, sender):
        self._sender, self._slots = sender, []

    def connect(self, slot):
        self._slots.append(slot)

    def emit(self, *arguments):
        if not self._sender.signalsBlocked():
            for slot in self._slots:
                slot(*arguments)


class StandIn:
    """Marks a class that stands for the CTK or Slicer class of the same name."""

    @classmethod
    def _declared(cls):
        own = [base for base in cls.__mro__[::-1] if issubclass(base, StandIn)]
        members = {name: value for base in own for name, value in vars(base).items()}
        return {k: v for k, v in members.items() if k[0] != "_" and not k.endswith("Event")}


def wrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    if isinstance(value, sip.wrapper):
        return WRAPPERS.get(type(value), Wrapped)._around(value)
    return value


def unwrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    return value._object if isinstance(value, Wrapped) else value


def _through(function):
    return lambda *arguments: wrap(function(*unwrap(arguments)))  # PythonQt takes no keywords


def _slot(callback):
    parameters = inspect.signature(callback).parameters.values()
    takesAll = any(p.kind is p.VAR_POSITIONAL for p in parameters)

    def call(*arguments):
        try:
            callback(*wrap(arguments if takesAll else arguments[: len(parameters)]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return call


class Wrapped:
    _kind = None

    def __init__(self, *arguments):
        self.__dict__["_object"] = self._kind(*unwrap(arguments))

    @classmethod
    def _around(cls, value):
        wrapped = cls.__new__(cls)
        wrapped.__dict__["_object"] = value
        return wrapped

    def __eq__(self, other):
        return self._object is unwrap(other)

    def __hash__(self):
        return id(self._object)

    def _declared(self, name):
        return self._object._declared().get(name) if isinstance(self._object, StandIn) else None

    def _property(self, name):
        if isinstance(self._object, QtCore.QObject):
            meta = self._object.metaObject()
            index = meta.indexOfProperty("objectName" if name == "name" else name)
            return meta.property(index) if index >= 0 else None
        return None

    def __getattr__(self, name):
        target = self._object
        if name.startswith("_"):
            raise AttributeError(name)
        if self._declared(name) is None and (found := self._property(name)):
            return wrap(found.read(target))
        if name == "className":
            return lambda: type(target).__name__
        if isinstance(target, StandIn) and not hasattr(type(target), name):
            raise AttributeError(f"{type(target).__name__} has no attribute named '{name}'")
        value = getattr(target, name)
        if isinstance(value, BoundSignal | QtCore.pyqtBoundSignal):
            raise AttributeError(f"Connect to {name} by its signature, which can be checked.")
        return _through(value) if callable(value) else wrap(value)

    def __setattr__(self, name, value):
        if isinstance(self._declared(name), property):
            setattr(self._object, name, unwrap(value))
        elif not (found := self._property(name)) or not found.write(self._object, unwrap(value)):
            raise AttributeError(f"{type(self._object).__name__}.{name} cannot be set to {value!r}")

    def connect(self, signature, callback):
        """PythonQt only prints a wrong signature. Here it raises."""
        name, _, types = signature.removesuffix(")").partition("(")
        target, declared = self._object, self._declared(name)
        if isinstance(declared, Signal) and declared.types == types:
            getattr(target, name).connect(_slot(callback))
        elif target.metaObject().indexOfSignal(signature) >= 0:
            count, slot = len(types.split(",")) if types else 0, _slot(callback)
            getattr(target, name).connect(lambda *arguments: slot(*arguments[:count]))
        else:
            raise AttributeError(f"{type(target).__name__} has no signal {signature}")
        return True


class WrappedClass(type):
    def __getattr__(cls, name):
        """Enums and static functions."""
        value = getattr(cls._kind, name)
        return _through(value) if inspect.isbuiltin(value) else value


WRAPPERS = {}


def wrapClass(kind):
    if kind not in WRAPPERS:
        WRAPPERS[kind] = WrappedClass(kind.__name__, (Wrapped,), {"_kind": kind})
    return WRAPPERS[kind]
