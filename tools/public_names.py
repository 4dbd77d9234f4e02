"""Fill the reference page with every public name, and the results that they return."""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from nbdev.process import Processor

import aid_nb
from tools.reference import entries

MARK = "<!-- public names -->"
SECTIONS = {
    "distillation": "Distilling",
    "blackbox": "Black boxes",
    "core": "Explanations",
    "auditing": "Reviewing",
    "adapting": "Reviewing",
    "reporting": "Reviewing",
    "subtyping": "Subtyping",
    "subtypes": "Subtyping",
    "plots": "Plots",
    "proxies": "Proxy methods",
}


def is_ours(thing: Any) -> bool:
    """Whether `thing` is one of the package's classes that a user can hold, or that gives one its `explain`."""
    ours = inspect.isclass(thing) and thing.__module__.startswith("aid_nb.")
    return ours and (not inspect.isabstract(thing) or hasattr(thing, "explain"))


def results(thing: Any) -> list[type]:
    """The package's own classes that a function returns, or an explainer's methods."""
    functions = [thing, *(getattr(thing, name, None) for name in ("explain", "score"))]
    returned = (each.__annotations__.get("return") for each in functions if inspect.isfunction(each))
    return list(filter(is_ours, returned))


def definition(thing: Any) -> str:
    source = textwrap.dedent(inspect.getsource(thing))
    return "\n".join(entries(ast.parse(source).body[0], source, "definition-"))


def notebook(thing: Any) -> str:
    """The notebook that exports `thing`, which its module's header names."""
    return inspect.getsource(inspect.getmodule(thing)).partition("nbs/")[2].partition(".ipynb")[0] + ".ipynb"


def links(things: Iterable[Any]) -> str:
    return ", ".join(f"[`{thing.__name__}`](#{thing.__name__})" for thing in things)


def entry(thing: Any, listed: list[Any]) -> Iterator[str]:
    name = thing.__name__
    yield f"### `{'aid.' * (name in aid_nb.__all__)}{name}` {{#{name}}}"
    bases = [base for base in getattr(thing, "__mro__", ())[1:] if base in listed]
    yield f"[Source and examples]({notebook(thing)})." + (
        f" Also has the members of {links(bases)}." if bases else ""
    )
    yield definition(thing)


def public_names() -> str:
    """A section for each part of the package. Functions come first, then classes, then what they return."""
    listed = sorted((getattr(aid_nb, name) for name in aid_nb.__all__), key=inspect.isclass)
    for thing in listed:  # grows as it is read
        bases = filter(is_ours, getattr(thing, "__mro__", ()))
        listed += [each for each in dict.fromkeys([*results(thing), *bases]) if each not in listed]
    parts: dict[str, list[Any]] = {title: [] for title in SECTIONS.values()}
    for thing in listed:
        parts[SECTIONS[thing.__module__.split(".")[1]]].append(thing)
    index, blocks = ["| Part | Names |", "|--|------|"], []
    for title, things in parts.items():
        index.append(f"| {title} | {links(t for t in things if t.__name__ in aid_nb.__all__)} |")
        blocks += [f"## {title}", *(block for thing in things for block in entry(thing, listed))]
    return "\n\n".join(["\n".join(index), *blocks])


class PublicNames(Processor):
    def cell(self, cell) -> None:
        if cell.cell_type == "markdown" and MARK in cell.source:
            cell.source = cell.source.replace(MARK, public_names())
