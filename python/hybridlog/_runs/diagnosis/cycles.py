"""Finds the nodes that lie on every cycle of a directed graph."""

from collections.abc import Collection, Iterator, Mapping

Edges = Mapping[object, Collection[object]]

# Each node of a cycle costs one search of the graph, and no one is at fault in a long ring.
_LONGEST_EXAMINED = 128


def on_every_cycle(edges: Edges) -> set[object]:
    """If there are cycles but no such node, the nodes of separate cycles that leave no other."""
    cycle = _cycle(edges, set())
    common = set(cycle)
    for node in cycle if len(cycle) <= _LONGEST_EXAMINED else ():
        if node in common and (other := _cycle(edges, {node})):
            common.intersection_update(other)
    return common or _on_any_cycle(edges)


def _cycle(edges: Edges, without: set[object]) -> list[object]:
    """Any one, by a depth-first search."""
    done = set(without)
    path: dict[object, Iterator[object]] = {None: iter(edges)}
    while path:
        node = next(path[next(reversed(path))], None)
        if node is None:
            done.add(path.popitem()[0])
        elif node in path:
            nodes = [*path]
            return nodes[nodes.index(node) :]
        elif node not in done:
            path[node] = iter(edges.get(node, ()))
    return []


def _on_any_cycle(edges: Edges) -> set[object]:
    """What is left after peeling off all that only leads into a cycle, or out of one."""
    after = {node: {one for one in targets if one in edges} for node, targets in edges.items()}
    before: dict[object, set[object]] = {node: set() for node in edges}
    for node, targets in after.items():
        for target in targets:
            before[target].add(node)
    left, loose = set(edges), [*edges]
    while loose:
        node = loose.pop()
        if node in left and not (after[node] and before[node]):
            left.remove(node)
            for one in after[node]:
                before[one].discard(node)
            for one in before[node]:
                after[one].discard(node)
            loose += after[node] | before[node]
    return left
