"""Write LLVM IR as text, with Python's operators and loops.

Text is several times as quick to make as `llvmlite.ir`, and it is made at every load, since it
is the key of the cache. Operators never carry fast-math flags, so LLVM fuses and reorders nothing.
"""

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

I8, I16, I32, I64, FLOAT, POINTER = "i8", "i16", "i32", "i64", "float", "ptr"


def vector(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>"


def _element(kind: str) -> str:
    return kind.rstrip(">").split()[-1]


def _alignment(kind: str) -> int:
    return {I8: 1, I16: 2}.get(_element(kind), 4)


def _literal(number: float, kind: str) -> str:
    if kind.startswith("<"):
        return f"splat ({_element(kind)} {_literal(number, _element(kind))})"
    if kind == FLOAT:
        return "0x" + struct.pack(">d", *struct.unpack("f", struct.pack("f", number))).hex()
    return "null" if kind == POINTER else str(int(number))


def _operator(on_integers: str, on_floats: str = "") -> Callable[["Value", "Operand"], "Value"]:
    def apply(left: "Value", right: "Operand") -> "Value":
        name = on_floats if left.element == FLOAT else on_integers
        return left.code.emit(left.kind, f"{name} {left}, {left.like(right).name}")

    return apply


def _comparison(on_integers: str, on_floats: str) -> Callable[["Value", "Operand"], "Value"]:
    def apply(left: "Value", right: "Operand") -> "Value":
        name = f"fcmp {on_floats}" if left.element == FLOAT else f"icmp {on_integers}"
        name = name.replace(" s", " u") if left.kind == POINTER else name
        return left.code.emit(left.of("i1"), f"{name} {left}, {left.like(right).name}")

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A number, vector or pointer. Integers are signed, and pointers step in bytes."""

    code: "Function"
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def element(self) -> str:
        return _element(self.kind)

    @property
    def lanes(self) -> int:
        """The length of a vector; 0 for anything else."""
        return int(self.kind[1:].split()[0]) if self.kind.startswith("<") else 0

    def of(self, element: str) -> str:
        """Return the type that has this one's shape and another element."""
        return vector(element, self.lanes) if self.lanes else element

    def like(self, other: "Operand") -> "Value":
        return other if isinstance(other, Value) else self.code.constant(other, self.kind)

    _plus = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr")
    __lt__ = _comparison("slt", "olt")
    __le__ = _comparison("sle", "ole")
    __gt__ = _comparison("sgt", "ogt")
    __ge__ = _comparison("sge", "oge")
    equals = _comparison("eq", "oeq")
    differs = _comparison("ne", "une")

    def __add__(self, other: "Operand") -> "Value":
        if self.kind != POINTER:
            return Value._plus(self, other)
        return self.code.emit(POINTER, f"getelementptr i8, {self}, {self.code.word(other)}")

    __radd__ = __add__

    def opaque(self) -> "Value":
        """Return the same value, hidden from LLVM's rewriting of loops, which costs registers."""
        return self.code.emit(self.kind, f"freeze {self}")

    def is_nan(self) -> "Value":
        return self.differs(self)

    def choose(self, if_true: "Operand", if_false: "Value") -> "Value":
        return self.code.emit(if_false.kind, f"select {self}, {if_false.like(if_true)}, {if_false}")

    def at_most(self, limit: "Operand") -> "Value":
        """NaN stays NaN, here and in `at_least`."""
        return (self > limit).choose(limit, self)

    def at_least(self, limit: "Operand") -> "Value":
        return (self < limit).choose(limit, self)

    def cast(self, how: str, element: str) -> "Value":
        """Convert each lane with the LLVM instruction `how`."""
        kind = self.of(element)
        return self if kind == self.kind else self.code.emit(kind, f"{how} {self} to {kind}")

    def viewed(self, kind: str) -> "Value":
        """Return the same bits as another type."""
        return self.code.emit(kind, f"bitcast {self} to {kind}")

    def pick(self, lanes: Iterable[int], more: "Value | None" = None) -> "Value":
        """Return the given lanes of this vector followed by `more`, or by zeros."""
        chosen = [f"i32 {lane}" for lane in lanes]
        mask = f"{vector(I32, len(chosen))} <{', '.join(chosen)}>"
        text = f"shufflevector {self}, {more or self.like(0)}, {mask}"
        return self.code.emit(vector(self.element, len(chosen)), text)

    def lane(self, index: int) -> "Value":
        return self.code.emit(self.element, f"extractelement {self}, i32 {index}")

    def with_lane(self, index: int, item: "Value") -> "Value":
        return self.code.emit(self.kind, f"insertelement {self}, {item}, i32 {index}")

    def spread(self, lanes: int) -> "Value":
        return self.code.constant(0, vector(self.kind, lanes)).with_lane(0, self).pick([0] * lanes)

    def intrinsic(self, name: str, *others: "Operand") -> "Value":
        """Apply an LLVM intrinsic whose operands and result all have this type."""
        return self.code.intrinsic(name, self.kind, self, *map(self.like, others))

    def load(self, kind: str) -> "Value":
        return self.code.emit(kind, f"load {kind}, {self}, align {_alignment(kind)}")

    def store(self, value: "Value") -> None:
        self.code.write(f"store {value}, {self}, align {_alignment(value.kind)}")


Operand = Value | float
Index = Value | int


def joined(parts: Sequence[Value]) -> Value:
    """Return one vector with the lanes of all `parts`, which are a power of two in number."""
    if len(parts) == 1:
        return parts[0]
    low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return low.pick(range(2 * low.lanes), high)


class Variable:
    """A value that loops and branches may change. LLVM keeps it in a register."""

    def __init__(self, start: Value) -> None:
        self._kind, self._slot = start.kind, start.code.reserve(start.kind)
        self.value = start

    @property
    def value(self) -> Value:
        return self._slot.load(self._kind)

    @value.setter
    def value(self, value: Value) -> None:
        self._slot.store(value)


class Module:
    """Functions and globals for a CPU whose `size_t` is the integer type `word`."""

    def __init__(self, word: str) -> None:
        self.word = word
        self.word_bytes = int(word[1:]) // 8
        self.globals: dict[str, str] = {}
        self.functions: list[Function] = []
        self._shared: dict[Hashable, Function] = {}

    def function(self, result: str, *parameters: str, export: str | None = None) -> "Function":
        self.functions.append(Function(self, result, parameters, export))
        return self.functions[-1]

    def shared(self, write: Callable[..., "Function"], *settings: Hashable) -> "Function":
        """Return `write(self, *settings)`, which is written once for all who ask."""
        if (key := (write, *settings)) not in self._shared:
            self._shared[key] = write(self, *settings)
        return self._shared[key]

    def __str__(self) -> str:
        return "\n".join([*self.globals.values(), *map(str, self.functions)])


class Function:
    def __init__(
        self, module: Module, result: str, parameters: Sequence[str], export: str | None
    ) -> None:
        self.module, self.result, self._export = module, result, export
        self.name = f'@"{export or f"part{len(module.functions)}"}"'
        self.parameters = [Value(self, kind, f"%p{at}") for at, kind in enumerate(parameters)]
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = count()

    def __str__(self) -> str:
        linkage = "" if self._export else "internal "
        head = f"define {linkage}{self.result} {self.name}({', '.join(map(str, self.parameters))})"
        # The vector widths are meant: x86 would otherwise split 512 bits in two.
        attributes = 'nounwind "no-builtins" "min-legal-vector-width"="512"'
        return "\n".join([f"{head} {attributes} {{", *self._slots, *self._lines, "}"])

    def write(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, kind: str, instruction: str) -> Value:
        value = Value(self, kind, f"%v{next(self._numbers)}")
        self.write(instruction if kind == "void" else f"{value.name} = {instruction}")
        return value

    def reserve(self, kind: str) -> Value:
        """Return a pointer to room on the stack."""
        slot = Value(self, POINTER, f"%v{next(self._numbers)}")
        self._slots.append(f"{slot.name} = alloca {kind}")
        return slot

    def constant(self, number: float, kind: str) -> Value:
        return Value(self, kind, _literal(number, kind))

    def constants(self, numbers: Iterable[int], element: str) -> Value:
        items = [f"{element} {number}" for number in numbers]
        return Value(self, vector(element, len(items)), f"<{', '.join(items)}>")

    def word(self, number: Operand) -> Value:
        """Return a count or an offset, which if narrower is unsigned, as a `size_t`."""
        if isinstance(number, Value):
            return number.cast("zext", self.module.word)
        return self.constant(number, self.module.word)

    def address(self, name: str, definition: str) -> Value:
        """Return a pointer to a global, which is defined once however often it is asked for."""
        self.module.globals[name] = f"@{name} = internal {definition}"
        return Value(self, POINTER, f"@{name}")

    def intrinsic(self, name: str, result: str, *arguments: Value) -> Value:
        """LLVM's parser declares it, and adds the types to an overloaded name."""
        return self.call(Value(self, POINTER, f"@llvm.{name}"), result, *arguments)

    def call(self, target: Value, result: str, *arguments: Value) -> Value:
        return self.emit(result, f"call {result} {target.name}({', '.join(map(str, arguments))})")

    def run(self, function: "Function", *arguments: Value) -> Value:
        return self.call(Value(self, POINTER, function.name), function.result, *arguments)

    def finish(self, result: Value | None = None) -> None:
        self.write(f"ret {result or 'void'}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = self._label(), self._label()
        self.write(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.write(f"br label %{after}\n{after}:")

    def finish_if(self, condition: Value, result: Callable[[], Value]) -> None:
        with self.when(condition):
            self.finish(result())
            self.write(f"{self._label()}:")

    @contextmanager
    def repeat(self, while_: Callable[[], Value]) -> Iterator[None]:
        """Run the block, and again for as long as the condition holds after it."""
        inside, after = self._label(), self._label()
        self.write(f"br label %{inside}\n{inside}:")
        yield
        self.write(f"br {while_()}, label %{inside}, label %{after}\n{after}:")

    @contextmanager
    def loop(self, while_: Callable[[], Value]) -> Iterator[None]:
        """Run the block for as long as the condition holds before it."""
        test, inside, after = self._label(), self._label(), self._label()
        self.write(f"br label %{test}\n{test}:")
        self.write(f"br {while_()}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.write(f"br label %{test}\n{after}:")

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Make the body of a Python `for` into a loop. A constant single pass needs none."""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
            yield from range(start, stop, step)
            return
        index = Variable(self.word(start))
        with self.when(index.value < stop), self.repeat(lambda: index.value < stop):
            yield index.value
            index.value += step

    def tiles(self, size: int, tile: int) -> Iterator[tuple[Index, int]]:
        """Loop over the start and size of whole tiles, and then of what is left."""
        whole = size - size % tile
        for start in self.range(0, whole, tile):
            yield start, tile
        if whole < size:
            yield whole, size - whole

    def _label(self) -> str:
        return f"b{next(self._numbers)}"
