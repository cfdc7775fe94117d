"""The types of a `webhook` connection's templates, which are compiled when it is loaded."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from workflows.definition.error_messages import quoted
from workflows.definition.fields import Text
from workflows.definition.keys import key_text
from workflows.definition.templates import (
    Template,
    TemplateError,
    compile_condition,
    compile_template,
    is_template,
)
from workflows.definition.values import Json, map_leaves

_VARIABLES = ("body", "headers", "item")


def paths_in(value: Any) -> Iterator[tuple[str, ...]]:
    """Yield the paths that the templates anywhere in `value` read."""
    if isinstance(value, Template):
        yield from value.references
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def reads_item(value: Any) -> bool:
    return any(path[0] == "item" for path in paths_in(value))


def _compiler(compile: Callable[[str], Template]) -> Callable[[str], Template]:
    # Every request loads its connection, also one that turns out not to be authentic.
    @lru_cache(maxsize=512)
    def compile_checked(source: str) -> Template:
        try:
            template = compile(source)
        except TemplateError as error:
            raise ValueError(error.message) from None
        for name, *_ in template.references:
            if name not in _VARIABLES:
                raise ValueError(f'There is no variable {quoted(name)}. Use "body" or "headers".')
        return template

    return compile_checked


_key = _compiler(partial(compile_template, content="key"))
_data = _compiler(partial(compile_template, content="data"))
_condition = _compiler(compile_condition)


def _nested(value: Json) -> Any:
    return map_leaves(value, lambda leaf: _data(leaf) if isinstance(leaf, str) else leaf)


def _list(source: str) -> Template:
    """Compile an expression, which like a condition may be written without its braces."""
    return _data(source if is_template(source) else f"{{{{ {source} }}}}")


KeyTemplate = Annotated[Text, BeforeValidator(key_text), AfterValidator(lambda text: _key(text))]
ConditionTemplate = Annotated[Text, AfterValidator(lambda text: _condition(text))]
ListTemplate = Annotated[Text, AfterValidator(_list)]
JsonTemplate = Annotated[Any, AfterValidator(_nested)]
