"""Every name that docs/api shows has a docstring that covers its signature."""

import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path

import pytest

import qiskit_qap

PAGES = sorted((Path(__file__).parents[1] / "docs" / "api").glob("*.rst"))
OURS = ("qiskit_qap.", "transpile_passes.")


def published(page):
    """The functions, classes, methods and properties on a page, by name."""
    for kind, path in re.findall(r"^\.\. auto(module|class|function):: (\S+)", page.read_text(), re.M):
        found = pkgutil.resolve_name(path)
        for thing in module_members(found) if kind == "module" else [found]:
            if callable(thing) and getattr(thing, "__module__", "").startswith(OURS) and not hidden(thing):
                yield thing.__name__, thing
                if inspect.isclass(thing):
                    yield from class_members(thing)


def hidden(thing):
    return ":meta private:" in (thing.__doc__ or "")


def module_members(module):
    if hasattr(module, "__all__"):
        return [getattr(module, name) for name in module.__all__]
    own = (thing for name, thing in vars(module).items() if not name.startswith("_"))
    return [thing for thing in own if getattr(thing, "__module__", None) == module.__name__]


def class_members(kind):
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        if name.startswith("_") or not (
            inspect.isfunction(member) or isinstance(member, property | cached_property)
        ):
            continue
        # An override without a docstring is described by its base, and is not shown.
        inherited = not member.__doc__ and any(hasattr(base, name) for base in kind.__mro__[1:])
        if not inherited and not hidden(member):
            yield f"{kind.__name__}.{name}", member


def entries(doc, *titles):
    """The names that the sections with these titles describe."""
    bodies = re.findall(rf"^(?:{'|'.join(titles)}):\n((?:    .*\n?|\n)+)", doc, re.M)
    return set(re.findall(r"^    \*{0,2}([\w.]+):", "\n".join(bodies), re.M))


def gaps(thing):
    doc = inspect.cleandoc(thing.__doc__ or "")
    if not doc:
        yield "no docstring"
    if not callable(thing):
        return
    function = inspect.unwrap(thing.__init__ if inspect.isclass(thing) else thing)
    if inspect.isclass(thing) and not getattr(function, "__module__", "").startswith(OURS):
        function = None  # The constructor is a library's.
    signed = thing if hasattr(thing, "_fields") else function
    parameters = inspect.signature(signed).parameters if signed else {}
    arguments = {name for name in parameters if name not in ("self", "cls") and not name.startswith("_")}
    fields = (entries(inspect.getdoc(base) or "", "Attributes") for base in getattr(thing, "__mro__", ()))
    if missing := arguments - entries(doc, "Args").union(*fields):
        yield f"Args lacks {', '.join(sorted(missing))}"
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if not open_ended and (stale := entries(doc, "Args") - arguments):
        yield f"Args names {', '.join(sorted(stale))}, which it does not take"
    if function is None:
        return
    returns = function.__annotations__.get("return") not in (None, "None")
    if returns and not re.search(r"^(Returns|Yields):", doc, re.M):
        yield "no Returns"
    source = inspect.getsource(function) if Path(function.__code__.co_filename).is_file() else ""
    raised = set(re.findall(r"^ +raise (\w+Error)\b", source, re.M)) - {"NotImplementedError"}
    if missing := raised - entries(doc, "Raises"):
        yield f"Raises lacks {', '.join(sorted(missing))}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in ("index", "terms")], ids=lambda page: page.stem
)
def test_every_published_name_is_documented(page):
    things = dict(published(page))
    assert things
    assert [f"{name}: {gap}" for name, thing in things.items() for gap in gaps(thing)] == []


def test_the_index_lists_the_top_level_names():
    index = PAGES[0].with_name("index.rst").read_text()
    assert sorted(re.findall(r"^   ~\S+\.(\w+)$", index, re.M)) == sorted(qiskit_qap.__all__)


def test_gaps_are_found():
    def scale(values, factor) -> float:
        """Scale.

        Args:
            values: What to scale.
            offset: Gone.
        """
        raise ValueError

    assert list(gaps(scale)) == [
        "Args lacks factor",
        "Args names offset, which it does not take",
        "no Returns",
        "Raises lacks ValueError",
    ]
