"""This finds what has changed in a graph of objects since it was built, and makes the same changes
in a graph that another process has built."""

import operator
import types
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._process import process
from stoker._state import graph, numeric, objects
from stoker._state.graph import Node
from stoker._state.numeric import UnstorableError

# Arrays and tensors beyond this many bytes in all are compared by a sample of their numbers.
_MOST_BYTES = 1 << 30
_ABSENT = object()


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (graph.is_plain(old) and graph.is_plain(new) and repr(old) == repr(new))


def _are_same(old: Any, new: Any) -> bool:
    return len(old) == len(new) and (
        all(map(operator.is_, old, new)) or all(map(_is_same, old, new))
    )


def _has_same_entries(one: dict[str, Any], other: dict[str, Any]) -> bool:
    is_alike = list(dict.keys(one)) == list(other)
    return is_alike and all(map(operator.is_, dict.values(one), other.values()))


def _is_native_iterator(thing: Any) -> bool:
    kind = type(thing)
    return (
        kind.__module__ in ("builtins", "itertools")
        and hasattr(kind, "__next__")
        and kind is not types.GeneratorType
    )


class Baseline:
    """A baseline holds shallow copies of attributes and containers, and checksums of arrays."""

    def __init__(
        self,
        roots: Mapping[str, Any],
        enters: Callable[[Any], bool] = lambda _: True,
        attributes: Callable[[Any], dict[str, Any]] = graph.attributes_of,
        weights: Container[int] = (),
    ) -> None:
        """The caller saves the objects that it doesn't let the search enter, and the numbers in the
        tensors whose ids are in `weights`."""
        self._enters, self._attributes_of = enters, attributes
        found = list(graph.walk(roots, enters=enters, attributes=attributes))
        self._roots = {node.step: node for node in found if node.parent is None}
        self._known = {id(node.thing): node for node in found}
        self._holders = [node for node in found if node.is_entered]
        self._layouts = {
            node: numeric.layout_of(node.thing) for node in found if id(node.thing) in weights
        }
        arrays = [
            node
            for node in found
            if node not in self._layouts and enters(node.thing) and numeric.has_content(node.thing)
        ]
        self._checksums: dict[Node, Any] = {}
        # A snapshot compares all objects several times a second, and few of them ever change.
        self._unchanged: dict[Node, dict[str, Any]] = {}
        size = 0
        for node in sorted(arrays, key=lambda node: numeric.size_of(node.thing)):
            size += numeric.size_of(node.thing)
            node.is_sampled = size > _MOST_BYTES
            self._checksums[node] = numeric.checksum_of(node.thing, node.is_sampled)
            process.progress()
        self._storages = {node: at for node in found if (at := numeric.storage_of(node.thing))}
        # An iterator can't be moved in place, so each checkpoint holds it as a new object.
        self._iterators = [node for node in found if _is_native_iterator(node.thing)]
        for node in self._iterators:
            del self._known[id(node.thing)]

    def sampled(self) -> list[str]:
        """Names what is too large to be compared in full."""
        return [node.name for node in self._known.values() if node.is_sampled]

    def include_changes_since(self, earlier: "Baseline") -> None:
        """Counts the numbers that were computed between the two as changed, for when another
        process would compute other numbers."""
        for node in self._checksums:
            if _arrays.is_array(node.thing):
                old = earlier._known.get(id(node.thing))
                self._checksums[node] = earlier._checksums.get(old, _ABSENT) if old else _ABSENT
        for node in self._holders:
            old = earlier._known.get(id(node.thing))
            for name, value in node.attributes.items():
                if old and graph.is_plain(value):
                    node.attributes[name] = old.attributes.get(name, _ABSENT)
            # An empty baseline stands for a constructor, whose lists may be its arguments.
            if earlier._has_other_items(old) if old else earlier._roots:
                node.length = -1  # No container has this length.

    def _has_other_items(self, node: Node) -> bool:
        if node.items is None or issubclass(type(node.thing), (tuple, frozenset)):
            return False
        if graph.container_of(type(node.thing)).__len__(node.thing) != node.length:
            return True
        if not node.length:
            return False
        now = graph.items_of(node.thing, graph.MOST_ITEMS)
        return not _are_same(node.items, now) or (
            isinstance(now, dict) and not _are_same(node.items.values(), now.values())
        )

    def _other_attributes(self, node: Node) -> dict[str, Any]:
        raw, known = graph.dict_of(node.thing), self._unchanged.get(node)
        if known is not None and (not (raw or known) or _has_same_entries(raw, known)):
            return {}
        old, now = node.attributes, self._attributes_of(node.thing)
        changed = {
            name: each for name, each in now.items() if not _is_same(old.get(name, _ABSENT), each)
        }
        changed |= {name: _ABSENT for name in old if name not in now}
        if not (changed or issubclass(type(node.thing), type) or graph.slots_of(type(node.thing))):
            self._unchanged[node] = dict(dict.items(raw))
        return changed

    def _follow_weights(self, weights: Container[int]) -> None:
        """A buffer that has only been replaced by its next value needs no entry."""
        for node, layout in self._layouts.items():
            holder = node.parent
            if holder and isinstance(holder.items, dict) and not node.is_shared:
                now = dict.get(holder.thing, node.step[0])
                if (
                    id(now) in weights
                    and id(now) not in self._known
                    and numeric.layout_of(now) == layout
                ):
                    self._known[id(now)] = self._known.pop(id(node.thing))
                    node.thing = holder.items[node.step[0]] = now

    def _compare(self) -> tuple[dict[Node, dict[str, Any]], dict[Node, None], list[Node]]:
        """Returns the changed attributes, containers and arrays."""
        return (
            {node: found for node in self._holders if (found := self._other_attributes(node))},
            dict.fromkeys(filter(self._has_other_items, self._holders)),
            [
                node
                for node, checksum in self._checksums.items()
                if checksum != numeric.checksum_of(node.thing, node.is_sampled)
            ],
        )

    def keep(self, weights: Container[int] = ()) -> Callable[[], None]:
        """Copies what has changed so far, and gives a function that puts those copies back."""
        changed = {id(node.thing): node.thing for nodes in self._compare() for node in nodes}
        # After a restart, nothing shows that training has replaced a buffer.
        changed |= {
            id(node.parent.thing): node.parent.thing for node in self._layouts if node.parent
        }
        kept = Baseline(
            {str(key): thing for key, thing in changed.items()},
            lambda each: (
                id(each) in changed or (id(each) not in self._known and self._enters(each))
            ),
            self._attributes_of,
            weights,
        )
        copies = {
            node: numeric.copy_of(node.thing)
            for node in kept._checksums
            if not node.is_sampled and not graph.is_live_iterator(type(node.thing))
        }

        def put_back() -> None:
            attributes, containers, contents = kept._compare()
            for node, names in attributes.items():
                for name in names:
                    if name in node.attributes:
                        objects.set_attribute(node.thing, name, node.attributes[name])
                    else:
                        objects.delete_attribute(node.thing, name)
            for node in containers:
                if node.length == len(node.items):
                    objects.set_items(node.thing, node.items)
            for node in copies.keys() & contents:
                numeric.overwrite(node.thing, copies[node])

        return put_back

    def changes(self, weights: Container[int] = ()) -> dict[str, Any]:
        """Returns {} if nothing has changed. "lost" names the changes that can't be stored."""
        self._follow_weights(weights)
        attributes, containers, contents = self._compare()
        contents += [
            node
            for node, layout in self._layouts.items()
            if layout and layout != numeric.layout_of(node.thing)
        ]
        for node in self._iterators:
            if node.parent and isinstance(node.step, str) and node.step in node.parent.attributes:
                attributes.setdefault(node.parent, {}).setdefault(node.step, node.thing)
            elif (
                node.parent and not issubclass(type(node.parent.thing), tuple) and node.parent.items
            ):
                containers[node.parent] = None
        # If one item of a sampled container has changed, then those left out may have changed too.
        for node in (*attributes, *containers, *contents):
            containers |= dict.fromkeys(_sampled_containers_above(node))
        storages = {
            storage: node
            for node, storage in self._storages.items()
            if storage == numeric.storage_of(node.thing)
        }
        edits = _Edits(objects.Encoder(self._known, storages, weights))
        for node in contents:
            edits.add_content(node, node not in self._layouts)
        for node in containers:
            edits.add_items(node)
        for node, changed in attributes.items():
            edits.add_attributes(node, changed)
        return edits.finish()

    def restore(self, changes: dict[str, Any]) -> list[str]:
        """The objects must be as they were built. Returns the names of what stays unrestored."""
        if not changes:
            return []
        children: dict[Node, dict[Any, Any]] = {}

        def find(path: Any) -> Any:
            node = self._roots[path[0]]
            for step in path[1:]:
                if node not in children:
                    children[node] = dict(node.children())
                node = self._known[id(children[node][step])]
            return node.thing

        decoder, lost = objects.Decoder(changes["objects"], find), list(changes["lost"])
        for kind, path, *rest in changes["edits"]:
            try:
                _apply(kind, find(path), decoder, *rest)
            except Exception:  # Edited code may lack the attribute or the class.
                lost.append(graph.name_of([*path, rest[0]] if kind == "attribute" else path))
        decoder.finish()
        return lost


def _sampled_containers_above(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        if node.is_sampled and node.items and not issubclass(type(node.thing), tuple):
            yield node


def _apply(kind: str, thing: Any, decoder: objects.Decoder, *rest: Any) -> None:
    if kind == "attribute":
        objects.set_attribute(thing, rest[0], decoder.whole(rest[1]))
    elif kind == "deletion":
        objects.delete_attribute(thing, rest[0])
    elif kind == "items":
        objects.set_items(thing, decoder.whole(rest[0]))
    elif kind == "entries":
        objects.set_items(thing, dict(zip(*decoder.whole(rest), strict=True)))
    elif kind == "generator":
        numeric.overwrite(thing, rest[0])
    elif kind == "tensor":
        content = numeric.with_gradient(numeric.build_tensor(rest[0]), rest[0])
        numeric.overwrite(thing, content)
    else:
        numeric.overwrite(thing, decoder.whole(rest[0]))


class _Edits:
    def __init__(self, encoder: objects.Encoder) -> None:
        self._encoder = encoder
        self._edits: list[tuple[Any, ...]] = []
        self._lost: list[str] = []

    def add_content(self, node: Node, with_numbers: bool) -> None:
        thing = node.thing
        try:
            if graph.is_rng(thing):
                edit = "generator", graph.rng_state(thing)
            elif _arrays.is_tensor(thing):
                edit = "tensor", numeric.describe_tensor(thing, with_numbers)
            elif graph.is_live_iterator(type(thing)):
                raise UnstorableError
            else:
                # The array itself would be encoded as a reference to the constructor's array.
                view = thing.view(np.ndarray) if isinstance(thing, np.ndarray) else thing[:]
                edit = "array", self._encoder.whole(view)
            self._edits.append((edit[0], node.path, edit[1]))
        except UnstorableError:
            self._lost.append(node.name)

    def add_items(self, node: Node) -> None:
        items = graph.items_of(node.thing)
        try:
            if isinstance(items, dict):
                self._add_entries(node, items)
            else:
                self._edits.append(("items", node.path, self._encoder.whole(tuple(items))))
        except UnstorableError:
            if isinstance(items, dict):
                self._add_entries(node, self._storable_entries(node, items))
            else:
                self._lost.append(node.name)

    def _add_entries(self, node: Node, items: dict[Any, Any]) -> None:
        keys, values = self._encoder.whole((tuple(items), tuple(items.values())))
        self._edits.append(("entries", node.path, tuple(map(self._encoder.key, keys)), values))

    def _storable_entries(self, node: Node, items: dict[Any, Any]) -> dict[Any, Any]:
        kept = {}
        for key, item in items.items():
            try:
                self._encoder.whole((key, item))
                kept[key] = item
            except UnstorableError:
                self._lost.append(f"{node.name}[{key!r}]")
                if key in node.items and node.items[key] is not item:
                    kept[key] = node.items[key]
        return kept

    def add_attributes(self, node: Node, changed: dict[str, Any]) -> None:
        edits: list[tuple[Any, ...]] = []
        lost = []
        for name, value in changed.items():
            try:
                edits.append(
                    ("deletion", node.path, name)
                    if value is _ABSENT
                    else ("attribute", node.path, name, self._encoder.whole(value))
                )
            except UnstorableError:
                lost.append(name)
        # Code that makes something on first use often notes that in a flag. With the flag restored,
        # the code would never make the lost object again.
        if any(node.attributes.get(name) is None for name in lost):
            lost += [edit[2] for edit in edits if type(edit[-1]) is bool]
        self._edits += [edit for edit in edits if edit[2] not in lost]
        self._lost += [f"{node.name}.{name}" for name in lost]

    def finish(self) -> dict[str, Any]:
        if not self._edits and not self._lost:
            return {}
        return {"edits": self._edits, "objects": self._encoder.table(), "lost": self._lost}
